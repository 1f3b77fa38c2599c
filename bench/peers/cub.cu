// The CUB worker.

#include <cub/cub.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "worker.cuh"

// As CUB is called: without scratch it only says how much it needs.
using Call = std::function<cudaError_t(void *scratch, size_t &bytes)>;

struct Index {
    uint64_t extent;
    __host__ __device__ int operator()(int item) const { return (hashed((1ull << 40) + item) >> 32) * extent >> 32; }
};

// As in bench/src/order.rs.
template <class K> struct Key {
    __host__ __device__ K operator()(int item) const { return K(hashed((1ull << 40) + item)); }
};

struct Position {
    __host__ __device__ uint32_t operator()(int item) const { return item; }
};

struct Identity {
    __device__ float operator()(float value) const { return value; }
};

struct Lookup {
    const float *table;
    __device__ float operator()(int index) const { return table[index]; }
};

struct RowStart {
    int width;
    __host__ __device__ int operator()(int row) const { return row * width; }
};

double measure(const Call &call, const Check &check) {
    size_t bytes = 0;
    require(call(nullptr, bytes));
    Device<char> scratch(std::max<size_t>(bytes, 1));
    return median_ms([&] { return call(raw(scratch), bytes); }, check);
}

template <class In, class F> Call transformed(In *in, float *out, int count, F function) {
    return [=](void *scratch, size_t &bytes) {
        return cub::DeviceTransform::Transform(scratch, bytes, in, out, count, function);
    };
}

double host_sum(int first, int count) {
    double total = 0;
    for (int k = 0; k < count; k++) total += Value{}(first + k);
    return total;
}

Time copy(int length, int) {
    Device<float> x = generated(length, Value{}), out(length);
    Check check = [&] { expect(out, 0, Value{}); };
    return {"DeviceTransform", measure(transformed(raw(x), raw(out), length, Identity{}), check)};
}

Time sum(int length, int) {
    Device<float> x = generated(length, Value{}), out(1);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceReduce::Sum(scratch, bytes, raw(x), raw(out), length);
    };
    Check check = [&] { expect(out, 1e-4 * std::sqrt(length), [&](int) { return host_sum(0, length); }); };
    return {"DeviceReduce::Sum", measure(call, check)};
}

Time sum_rows(int rows, int width) {
    Device<float> x = generated(rows * width, Value{}), out(rows);
    Check check = [&] { expect(out, 1e-4 * std::sqrt(width), [&](int row) { return host_sum(row * width, width); }); };
    Call call = [&](void *scratch, size_t &bytes) {
        auto starts = thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{width});
        return cub::DeviceSegmentedReduce::Sum(scratch, bytes, raw(x), raw(out), rows, starts, starts + 1);
    };
    return {"DeviceSegmentedReduce::Sum", measure(call, check)};
}

Time argmax(int length, int) {
    Device<float> x = generated(length, Value{}), greatest(1);
    Device<int64_t> out(1);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceReduce::ArgMax(scratch, bytes, raw(x), raw(greatest), raw(out), length);
    };
    auto first = [&](int) {
        std::pair<float, int> best{-INFINITY, 0};
        for (int k = 0; k < length; k++)
            if (float value = Value{}(k); value > best.first) best = {value, k};
        return best.second;
    };
    return {"DeviceReduce::ArgMax", measure(call, [&] { expect(out, 0, first); })};
}

Time gather(int count, int rows) {
    Index index{uint64_t(rows)};
    Device<float> x = generated(rows, Value{}), out(count);
    Device<int> ids = generated(count, index);
    Check check = [&] { expect(out, 0, [&](int item) { return Value{}(index(item)); }); };
    return {"DeviceTransform", measure(transformed(raw(ids), raw(out), count, Lookup{raw(x)}), check)};
}

// CUB's histograms take no weights. This gives the sums only of bins that have values, which here is all of them.
Time scatter(int count, int bins) {
    Index index{uint64_t(bins)};
    Device<float> x = generated(count, Value{}), sorted(count), out(bins);
    Device<int> ids = generated(count, index), sorted_ids(count), touched(bins), runs(1);
    int bits = int(std::ceil(std::log2(bins)));
    Call call = [&](void *scratch, size_t &bytes) {
        size_t to_sort = bytes, to_reduce = bytes;
        require(cub::DeviceRadixSort::SortPairs(scratch, to_sort, raw(ids), raw(sorted_ids), raw(x), raw(sorted),
                                                count, 0, bits));
        cudaError_t status = cub::DeviceReduce::ReduceByKey(scratch, to_reduce, raw(sorted_ids), raw(touched),
                                                            raw(sorted), raw(out), raw(runs), cuda::std::plus<>{}, count);
        bytes = std::max(to_sort, to_reduce);
        return status;
    };
    std::vector<double> totals(bins);
    for (int item = 0; item < count; item++) totals[index(item)] += Value{}(item);
    Check check = [&] { expect(out, 1e-4 * std::sqrt(count / bins), [&](int bin) { return totals[bin]; }); };
    return {"SortPairs and ReduceByKey", measure(call, check)};
}

template <class K> Time sort_pairs_of(int count) {
    Device<K> keys = generated(count, Key<K>{}), sorted_keys(count);
    Device<uint32_t> values = generated(count, Position{}), sorted_values(count);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, raw(keys), raw(sorted_keys), raw(values),
                                               raw(sorted_values), count);
    };
    // The values are positions. If they rise strictly by key and then by position, they are the stable order.
    Check check = [&] {
        std::vector<uint32_t> origins(count);
        require(cudaMemcpy(origins.data(), raw(sorted_values), count * sizeof(uint32_t), cudaMemcpyDeviceToHost));
        auto entry = [&](int at) { return std::make_pair(Key<K>{}(origins[at]), origins[at]); };
        for (int at = 0; at < count; at++)
            if (origins[at] >= uint32_t(count) || (at > 0 && !(entry(at - 1) < entry(at))))
                throw std::runtime_error("wrong result at element " + std::to_string(at));
        expect(sorted_keys, 0, [&](int at) { return entry(at).first; });
    };
    return {"DeviceRadixSort::SortPairs", measure(call, check)};
}

Time sort_pairs(int count, int key_bytes) {
    return key_bytes == 4 ? sort_pairs_of<uint32_t>(count) : sort_pairs_of<uint64_t>(count);
}

struct Small {
    __host__ __device__ uint32_t operator()(int item) const { return Key<uint32_t>{}(item) % 16; }
};

// `expect` asks for the elements in order, so the reference is a running total.
template <class F> Time scan_of(int count, F item, double tolerance) {
    auto x = generated(count, item);
    decltype(x) out(count);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceScan::InclusiveSum(scratch, bytes, raw(x), raw(out), count);
    };
    double total = 0;
    Check check = [&] { expect(out, tolerance, [&](int at) { return total += item(at); }); };
    return {"DeviceScan::InclusiveSum", measure(call, check)};
}

Time scan(int count, int floats) {
    return floats ? scan_of(count, Value{}, 1e-4 * std::sqrt(count)) : scan_of(count, Small{}, 0);
}

// The segments of bench/src/scans.rs.
Time segment_scan(int count, int mean) {
    std::vector<int> owners;
    for (int segment = 1; int(owners.size()) < count; segment++)
        owners.insert(owners.end(), 1 + hashed((2ull << 40) + segment) % (2 * mean - 1), segment);
    Device<int> keys(owners.begin(), owners.begin() + count);
    Device<float> x = generated(count, Value{}), out(count);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, raw(keys), raw(x), raw(out), count);
    };
    double total = 0;
    auto running = [&](int at) { return total = (at > 0 && owners[at - 1] == owners[at] ? total : 0) + Value{}(at); };
    return {"DeviceScan::InclusiveSumByKey", measure(call, [&] { expect(out, 1e-4 * std::sqrt(mean), running); })};
}

struct Kept {
    __host__ __device__ bool operator()(int item) const { return Key<uint64_t>{}(item) >> 63; }
};

Time compact(int count, int) {
    Device<uint32_t> x = generated(count, Key<uint32_t>{}), out(count);
    Device<bool> keep = generated(count, Kept{});
    Device<int> total(1);
    Call call = [&](void *scratch, size_t &bytes) {
        return cub::DeviceSelect::Flagged(scratch, bytes, raw(x), raw(keep), raw(out), raw(total), count);
    };
    int next = 0;
    auto kept = [&](int) {
        while (next < count && !Kept{}(next)) next++;
        return next < count ? Key<uint32_t>{}(next++) : 0u;
    };
    return {"DeviceSelect::Flagged", measure(call, [&] { expect(out, 0, kept); })};
}

int main(int count, char **arguments) {
    const Kinds kinds{
        {"copy", copy},     {"sum", sum},       {"sum_rows", sum_rows},
        {"argmax", argmax}, {"gather", gather}, {"scatter", scatter},
        {"scan", scan},     {"compact", compact},
        {"sort_pairs", sort_pairs}, {"segment_scan", segment_scan},
    };
    serve("CUB " + std::to_string(CUB_MAJOR_VERSION) + "." + std::to_string(CUB_MINOR_VERSION), kinds, count, arguments);
}
