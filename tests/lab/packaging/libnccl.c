/* A libnccl for one process, on top of the stand-in libcuda. It sums single-precision numbers.
 *
 * It takes the faults of libcuda.c, for the calls ncclCommInitAll and ncclAllReduce. */
#include <dlfcn.h>
#include <stdlib.h>

enum { INVALID_ARGUMENT = 4, INVALID_USAGE = 5, SUM = 0, FLOAT32 = 7 };
typedef unsigned long long address;

static struct rank { void *context; address given, result; size_t count; } ranks[16];
static int size, in_group;

#define CUDA(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(__VA_ARGS__)
#define NEED(condition, error) do { if (!(condition)) return error; } while (0)

#ifndef RELEASE
#define RELEASE 22707
#endif

int ncclGetVersion(int *version) { *version = RELEASE; return 0; }
const char *ncclGetErrorString(int error) { return error == 2 ? "unhandled system error" : "invalid usage"; }
int ncclGroupStart(void) { in_group = 1; return 0; }

int ncclCommInitAll(struct rank **communicators, int count, const int *devices)
{
    for (size = 0; size < count; size++) {
        NEED(!CUDA("cuDevicePrimaryCtxRetain", &ranks[size].context, devices ? devices[size] : size), INVALID_ARGUMENT);
        communicators[size] = &ranks[size];
    }
    int wrong;
    return CUDA("lab_fault", __func__, &wrong);
}

int ncclAllReduce(address given, address result, size_t count, int type, int operation, struct rank *rank, void *stream)
{
    NEED(in_group, INVALID_USAGE); /* the real one would wait for the other ranks for ever */
    NEED(type == FLOAT32 && operation == SUM && stream == rank->context, INVALID_ARGUMENT);
    rank->given = given, rank->result = result, rank->count = count;
    return 0;
}

int ncclGroupEnd(void)
{
    size_t count = ranks[0].count, bytes = count * sizeof(float);
    float *sum = calloc(bytes, 1), *part = malloc(bytes);
    void *before;
    int wrong;
    in_group = 0;
    CUDA("cuCtxGetCurrent", &before);
    for (struct rank *rank = ranks; rank < ranks + size; rank++) {
        CUDA("cuCtxSetCurrent", rank->context);
        NEED(rank->count == count && !CUDA("cuMemcpyDtoH_v2", part, rank->given, bytes), INVALID_ARGUMENT);
        NEED(!CUDA("cuMemcpyPeer", rank->result, rank->context, rank->given, rank->context, bytes), 1); /* takes time */
        for (size_t index = 0; index < count; index++)
            sum[index] += part[index];
    }
    for (struct rank *rank = ranks; rank < ranks + size; rank++) {
        CUDA("cuCtxSetCurrent", rank->context);
        int error = CUDA("lab_fault", "ncclAllReduce", &wrong);
        NEED(!error, error);
        sum[count - 1] += wrong;
        NEED(!CUDA("cuMemcpyHtoD_v2", rank->result, sum, bytes), INVALID_ARGUMENT);
        sum[count - 1] -= wrong;
    }
    free(sum), free(part);
    return CUDA("cuCtxSetCurrent", before);
}
