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

int main(int count, char **arguments) {
    const Kinds kinds{{"copy", copy}, {"blur", blur}, {"normals", normals}};
    serve("CUDA " + std::to_string(CUDART_VERSION / 1000) + "." + std::to_string(CUDART_VERSION % 1000 / 10), kinds,
          count, arguments);
}
