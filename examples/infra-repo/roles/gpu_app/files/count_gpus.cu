#include <cstdio>
#include <cuda_runtime.h>

int main() {
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        return 1;
    }
    std::printf("%d\n", count);
    return 0;
}
