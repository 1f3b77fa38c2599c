// What the CUDA workers share: inputs, checking, timing, and the jobs on the command line.

#pragma once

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

#include <cuda_runtime.h>
#include <thrust/device_vector.h>
#include <thrust/tabulate.h>

template <class T> using Device = thrust::device_vector<T>;
using Check = std::function<void()>;
struct Time {
    const char *way;
    double ms;
};

// As in bench/src/timing.rs.
constexpr double WARM_UP_SECONDS = 0.65, BATCH_SECONDS = 0.025;
constexpr int BATCHES = 7;

// As in bench/src/data.rs.
inline __host__ __device__ uint64_t hashed(uint64_t position) {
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

template <class T> T *raw(Device<T> &vector) { return thrust::raw_pointer_cast(vector.data()); }

template <class F> auto generated(int count, F function) {
    Device<decltype(function(0))> vector(count);
    thrust::tabulate(vector.begin(), vector.end(), function);
    return vector;
}

inline void require(cudaError_t status) {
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

// Checks what one launch gives, and then times it, in milliseconds.
inline double median_ms(const std::function<cudaError_t()> &launch, const Check &check) {
    auto batch = [&](int launches) {
        auto start = std::chrono::steady_clock::now();
        for (int k = 0; k < launches; k++) require(launch());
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

using Kinds = std::map<std::string, Time (*)(int, int)>;

// Each argument is a job, "KIND A B", and each job prints one line of JSON.
inline void serve(const std::string &library, const Kinds &kinds, int count, char **arguments) {
    for (int argument = 1; argument < count; argument++) {
        std::string kind;
        int a = 0, b = 0;
        std::istringstream(arguments[argument]) >> kind >> a >> b;
        try {
            cudaDeviceProp card;
            require(cudaGetDeviceProperties(&card, 0));
            auto [way, ms] = kinds.at(kind)(a, b);
            std::printf(R"({"ms": %g, "way": "%s", "on": "%s, %s"})", ms, way, library.c_str(), card.name);
        } catch (const std::exception &error) {
            std::printf(R"({"error": "%s", "fatal": true})", error.what());
        }
        std::printf("\n");
        std::fflush(stdout);
    }
}
