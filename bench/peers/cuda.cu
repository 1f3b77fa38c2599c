// The worker for plain CUDA kernels: a thread for each result, coalesced, and with nothing tuned.

#include "worker.cuh"

constexpr int THREADS = 256;

int blocks(int items, int each) { return (items + each - 1) / each; }

__global__ void copy_vectors(const float4 *__restrict__ x, float4 *__restrict__ out, int vectors) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k < vectors) out[k] = x[k];
}

Time copy(int length, int) {
    if (length % 4 != 0) throw std::runtime_error("the copy takes whole vectors of 4");
    Device<float> x = generated(length, Value{}), out(length);
    const float4 *from = reinterpret_cast<const float4 *>(raw(x));
    float4 *to = reinterpret_cast<float4 *>(raw(out));
    auto launch = [&] {
        copy_vectors<<<blocks(length / 4, THREADS), THREADS>>>(from, to, length / 4);
        return cudaGetLastError();
    };
    return {"float4 copy", median_ms(launch, [&] { expect(out, 0, Value{}); })};
}

constexpr int TAPS = 9;

template <bool VERTICAL>
__global__ void blur_pass(const float *__restrict__ x, const float *__restrict__ weights, float *__restrict__ out,
                          int side) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    float total = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++) {
        int at = min(max((VERTICAL ? row : column) + tap - TAPS / 2, 0), side - 1);
        total += weights[tap] * x[VERTICAL ? at * side + column : row * side + at];
    }
    out[row * side + column] = total;
}

// Blurs the rows, and gives the transpose: twice is both directions.
std::vector<double> host_blur(const std::vector<double> &x, int side) {
    std::vector<double> out(x.size());
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++)
            for (int tap = 0; tap < TAPS; tap++)
                out[column * side + row] +=
                    Value{}(tap) * x[row * side + std::clamp(column + tap - TAPS / 2, 0, side - 1)];
    return out;
}

Time blur(int side, int taps) {
    if (taps != TAPS) throw std::runtime_error("the blur is built for 9 taps");
    int pixels = side * side;
    Device<float> x = generated(pixels, Value{}), weights = generated(TAPS, Value{}), across(pixels), out(pixels);
    dim3 block(32, THREADS / 32), grid(blocks(side, 32), blocks(side, THREADS / 32));
    auto launch = [&] {
        blur_pass<false><<<grid, block>>>(raw(x), raw(weights), raw(across), side);
        blur_pass<true><<<grid, block>>>(raw(across), raw(weights), raw(out), side);
        return cudaGetLastError();
    };
    std::vector<double> image(pixels);
    for (int k = 0; k < pixels; k++) image[k] = Value{}(k);
    image = host_blur(host_blur(image, side), side);
    return {"two passes", median_ms(launch, [&] { expect(out, 1e-5, [&](int k) { return image[k]; }); })};
}

__global__ void add_normals(const float *__restrict__ points, const int *__restrict__ corners, float *out,
                            int triangles) {
    int triangle = blockIdx.x * blockDim.x + threadIdx.x;
    if (triangle >= triangles) return;
    int vertex[3];
    float a[3], b[3];
    for (int k = 0; k < 3; k++) vertex[k] = corners[3 * triangle + k];
    for (int axis = 0; axis < 3; axis++) {
        a[axis] = points[3 * vertex[1] + axis] - points[3 * vertex[0] + axis];
        b[axis] = points[3 * vertex[2] + axis] - points[3 * vertex[0] + axis];
    }
    float normal[3] = {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
    for (int k = 0; k < 3; k++)
        for (int axis = 0; axis < 3; axis++) atomicAdd(out + 3 * vertex[k] + axis, normal[axis]);
}

// The sheet of bench/src/authored/meshes.rs.
Time normals(int cells, int) {
    int line = cells + 1, triangles = 2 * cells * cells;
    const int offsets[6] = {0, 1, line, 1, line + 1, line};
    std::vector<int> corners(3 * triangles);
    for (int k = 0; k < 3 * triangles; k++) corners[k] = k / 6 / cells * line + k / 6 % cells + offsets[k % 6];
    std::vector<float> points(3 * line * line);
    for (int k = 0; k < 3 * line * line; k++) {
        const int place[3] = {k / 3 % line, k / 3 / line, 0};
        points[k] = place[k % 3] + 0.25f * Value{}(k);
    }
    std::vector<double> totals(points.size());
    for (int k = 0; k < 3 * triangles; k++) {
        const int *triangle = &corners[k / 3 * 3];
        auto edge = [&](int corner, int axis) {
            return double(points[3 * triangle[corner] + axis % 3]) - points[3 * triangle[0] + axis % 3];
        };
        for (int axis = 0; axis < 3; axis++)
            totals[3 * corners[k] + axis] +=
                edge(1, axis + 1) * edge(2, axis + 2) - edge(1, axis + 2) * edge(2, axis + 1);
    }
    Device<float> device_points(points.begin(), points.end()), out(points.size());
    Device<int> device_corners(corners.begin(), corners.end());
    auto launch = [&] {
        add_normals<<<blocks(triangles, THREADS), THREADS>>>(raw(device_points), raw(device_corners), raw(out),
                                                             triangles);
        return cudaGetLastError();
    };
    return {"atomicAdd", median_ms(launch, [&] { expect(out, 1e-4, [&](int k) { return totals[k]; }); })};
}

template <class Real>
__global__ void add_densities(const float4 *__restrict__ particles, const int *__restrict__ starts, int side,
                              float *__restrict__ out, int count) {
    int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    float4 own = particles[n];
    Real total = 0;
    for (int z = max(int(own.z) - 1, 0); z < min(int(own.z) + 2, side); z++)
        for (int y = max(int(own.y) - 1, 0); y < min(int(own.y) + 2, side); y++) {
            const int *row = starts + (z * side + y) * side;
            for (int k = row[max(int(own.x) - 1, 0)], end = row[min(int(own.x) + 2, side)]; k < end; k++) {
                float4 other = particles[k];
                Real dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
                Real q = fmax(Real(1) - (dx * dx + dy * dy + dz * dz), Real(0));
                total += other.w * q * q * q;
            }
        }
    out[n] = total;
}

// Checks `out` against what `precise` writes there.
template <class T, class F> Check against(Device<T> &out, double tolerance, F precise) {
    precise();
    std::vector<T> expected(out.size());
    require(cudaMemcpy(expected.data(), raw(out), out.size() * sizeof(T), cudaMemcpyDeviceToHost));
    require(cudaMemset(raw(out), 0, out.size() * sizeof(T)));
    return [&out, tolerance, expected] { expect(out, tolerance, [&](int k) { return expected[k]; }); };
}

// The cloud of bench/src/authored/particles.rs.
Time density(int side, int crowd) {
    int cells = side * side * side, count = 8 * cells;
    std::vector<float4> particles(count);
    for (int n = 0; n < count; n++) {
        auto unit = [&](int axis) { return float(hashed((1ull << 40) + 4 * n + axis) >> 48) / 65536; };
        auto place = [&](int axis) { return n < crowd ? side / 2 + unit(axis) : side * unit(axis); };
        particles[n] = make_float4(place(0), place(1), place(2), 0.5f + unit(3));
    }
    auto cell = [&](const float4 &p) { return (int(p.z) * side + int(p.y)) * side + int(p.x); };
    std::stable_sort(particles.begin(), particles.end(), [&](auto &a, auto &b) { return cell(a) < cell(b); });
    std::vector<int> starts(cells + 1);
    for (const float4 &particle : particles) starts[cell(particle) + 1]++;
    for (int k = 0; k < cells; k++) starts[k + 1] += starts[k];
    Device<float4> device_particles(particles.begin(), particles.end());
    Device<int> device_starts(starts.begin(), starts.end());
    Device<float> out(count);
    auto run = [&](auto kernel) {
        kernel<<<blocks(count, THREADS), THREADS>>>(raw(device_particles), raw(device_starts), side, raw(out), count);
        return cudaGetLastError();
    };
    Check check = against(out, 1e-3, [&] { require(run(add_densities<double>)); });
    return {"a thread for each particle", median_ms([&] { return run(add_densities<float>); }, check)};
}

template <class Real> __global__ void escape_times(int *out, int side, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    Real cx = Real(column) / side * 3 - 2, cy = Real(row) / side * 3 - Real(1.5), x = 0, y = 0;
    int steps = 0;
    for (; steps < limit && x * x + y * y < 4; steps++) {
        Real next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    out[row * side + column] = steps;
}

// The orbit is chaotic, so one pixel in fifty may differ from doubles.
Time mandelbrot(int side, int limit) {
    Device<int> out(side * side);
    dim3 block(32, THREADS / 32), grid(blocks(side, 32), blocks(side, THREADS / 32));
    Check check = [&] {
        Device<int> precise(out.size());
        escape_times<double><<<grid, block>>>(raw(precise), side, limit);
        std::vector<int> found(out.size()), expected(out.size());
        require(cudaMemcpy(found.data(), raw(out), out.size() * sizeof(int), cudaMemcpyDeviceToHost));
        require(cudaMemcpy(expected.data(), raw(precise), out.size() * sizeof(int), cudaMemcpyDeviceToHost));
        size_t wrong = 0;
        for (size_t k = 0; k < out.size(); k++) wrong += found[k] != expected[k];
        if (wrong > out.size() / 50) throw std::runtime_error("wrong result in " + std::to_string(wrong) + " pixels");
    };
    auto launch = [&] {
        escape_times<float><<<grid, block>>>(raw(out), side, limit);
        return cudaGetLastError();
    };
    return {"a thread for each pixel", median_ms(launch, check)};
}

constexpr int BATCH = 8, STATE = 16;

template <class Real>
__global__ void recur(const float *__restrict__ u, const float *__restrict__ delta, const float *__restrict__ a,
                      const float *__restrict__ into, const float *__restrict__ from, float *__restrict__ out,
                      int length, int width) {
    int d = blockIdx.x * blockDim.x + threadIdx.x;
    if (d >= width) return;
    Real h[STATE] = {}, rates[STATE];
    for (int n = 0; n < STATE; n++) rates[n] = a[d * STATE + n];
    for (int row = blockIdx.y * length, end = row + length; row < end; row++) {
        Real step = delta[row * width + d], input = step * u[row * width + d], total = 0;
#pragma unroll
        for (int n = 0; n < STATE; n++) {
            h[n] = exp(rates[n] * step) * h[n] + into[row * STATE + n] * input;
            total += h[n] * from[row * STATE + n];
        }
        out[row * width + d] = total;
    }
}

struct Scaled {
    float middle, scale;
    __host__ __device__ float operator()(int position) const { return middle + scale * Value{}(position + (1 << 28)); }
};

Time selective_scan(int length, int width) {
    int rows = BATCH * length;
    Device<float> u = generated(rows * width, Value{}), delta = generated(rows * width, Scaled{0.1f, 0.1f});
    Device<float> a = generated(width * STATE, Scaled{-1.5f, 1}), out(rows * width);
    Device<float> into = generated(rows * STATE, Value{}), from = generated(rows * STATE, Scaled{0, 1});
    // There are few channels, so small blocks spread them over the cores.
    auto run = [&](auto kernel) {
        kernel<<<dim3(blocks(width, 32), BATCH), 32>>>(raw(u), raw(delta), raw(a), raw(into), raw(from), raw(out),
                                                       length, width);
        return cudaGetLastError();
    };
    Check check = against(out, 1e-5, [&] { require(run(recur<double>)); });
    return {"a thread for each channel", median_ms([&] { return run(recur<float>); }, check)};
}

int main(int count, char **arguments) {
    const Kinds kinds{
        {"copy", copy},       {"blur", blur},             {"normals", normals},
        {"density", density}, {"mandelbrot", mandelbrot}, {"selective_scan", selective_scan},
    };
    serve("CUDA " + std::to_string(CUDART_VERSION / 1000) + "." + std::to_string(CUDART_VERSION % 1000 / 10), kinds,
          count, arguments);
}
