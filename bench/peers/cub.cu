// The CUB worker. Each argument is a job, "KIND A B", and each job prints one line of JSON.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <cub/cub.cuh>
#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/tabulate.h>

template <class T> using Device = thrust::device_vector<T>;
// As CUB is called: without scratch it only says how much it needs.
using Call = std::function<cudaError_t(void *scratch, size_t &bytes)>;
using Check = std::function<void()>;
struct Time {
    const char *way;
    double ms;
};

// As in bench/src/timing.rs.
constexpr double WARM_UP_SECONDS = 0.65, BATCH_SECONDS = 0.025;
constexpr int BATCHES = 7;

// As in bench/src/data.rs.
__host__ __device__ uint64_t hashed(uint64_t position) {
    uint64_t bits = (position + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

struct Value {
    __host__ __device__ float operator()(int position) const {
        uint64_t bits = hashed(position);
        return float(int64_t(bits >> 32) - int64_t(bits & 0xffffffff)) * 0x1p-32f;
    }
};

struct Index {
    uint64_t extent;
    __host__ __device__ int operator()(int item) const { return (hashed((1ull << 40) + item) >> 32) * extent >> 32; }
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

template <class T> T *raw(Device<T> &vector) { return thrust::raw_pointer_cast(vector.data()); }

template <class F> auto generated(int count, F function) {
    Device<decltype(function(0))> vector(count);
    thrust::tabulate(vector.begin(), vector.end(), function);
    return vector;
}

void require(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}

// Compares every element with the host's.
template <class T, class F> void expect(Device<T> &out, double tolerance, F expected) {
    std::vector<T> piece(1 << 22);
    for (size_t start = 0; start < out.size(); start += piece.size()) {
        size_t count = std::min(piece.size(), out.size() - start);
        require(cudaMemcpy(piece.data(), raw(out) + start, count * sizeof(T), cudaMemcpyDeviceToHost));
        for (size_t k = 0; k < count; k++)
            if (!(std::abs(double(piece[k]) - double(expected(start + k))) <= tolerance))
                throw std::runtime_error("wrong result at element " + std::to_string(start + k));
    }
}

double measure(const Call &call, const Check &check) {
    size_t bytes = 0;
    require(call(nullptr, bytes));
    Device<char> scratch(std::max<size_t>(bytes, 1));
    auto batch = [&](int launches) {
        auto start = std::chrono::steady_clock::now();
        for (int launch = 0; launch < launches; launch++) require(call(raw(scratch), bytes));
        require(cudaDeviceSynchronize());
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
    };
    batch(1);
    check();
    int launches = 1;
    for (double warmed = 0; warmed < WARM_UP_SECONDS;) {
        double each = batch(launches);
        warmed += each * launches;
        launches = int(std::ceil(BATCH_SECONDS / each));
    }
    std::vector<double> times(BATCHES);
    for (double &time : times) time = batch(launches);
    std::sort(times.begin(), times.end());
    return 1e3 * times[BATCHES / 2];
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

int main(int count, char **arguments) {
    const std::map<std::string, Time (*)(int, int)> kinds{
        {"copy", copy},     {"sum", sum},       {"sum_rows", sum_rows},
        {"argmax", argmax}, {"gather", gather}, {"scatter", scatter},
    };
    for (int argument = 1; argument < count; argument++) {
        std::string kind;
        int a = 0, b = 0;
        std::istringstream(arguments[argument]) >> kind >> a >> b;
        try {
            cudaDeviceProp card;
            require(cudaGetDeviceProperties(&card, 0));
            auto [way, ms] = kinds.at(kind)(a, b);
            std::printf(R"({"ms": %g, "way": "%s", "on": "CUB %d.%d, %s"})", ms, way, CUB_MAJOR_VERSION,
                        CUB_MINOR_VERSION, card.name);
        } catch (const std::exception &error) {
            std::printf(R"({"error": "%s", "fatal": true})", error.what());
        }
        std::printf("\n");
        std::fflush(stdout);
    }
}
