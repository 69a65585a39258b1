/* The driver packages' libcuda. It answers from the simulated host, keeps "GPU memory" in the process, and runs
 * a kernel by interpreting a few PTX instructions on the CPU.
 *
 * /run/lab/cuda        written by guest/machine.py: "module VERSION", "nvswitch", "gpu UUID MAJOR.MINOR MIB NAME"
 * /etc/lab/cuda-fault  "CALL EFFECT [UUID]". The effect is an error number, hang, crash, wrong or slow
 * /etc/lab/cuda-fault-VERSION  the same, only while that version of the module is loaded
 * $LAB_ROOT            is put before these paths
 *
 * With -include cuda.h, NVIDIA's header names the symbols and checks their types. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef CUDA_VERSION
typedef int CUresult, CUdevice, CUdevice_attribute;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUmodule, *CUfunction, *CUstream;
enum {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};
#define cuDeviceTotalMem cuDeviceTotalMem_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#endif

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201,
       INVALID_PTX = 218, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, NOT_READY = 802, DRIVER_MISMATCH = 803 };

static struct gpu { char uuid[64], name[96]; int major, minor; size_t mib; } gpus[16], *current;
static int count, started, branch, wrong;
/* One allocation, at an address that the CPU cannot use and that does not fit 32 bits. */
static const CUdeviceptr BASE = 0xf00dULL << 48;
static char *memory, version[32];
static size_t allocated;

static FILE *state(const char *path, const char *mode)
{
    char full[4096];
    snprintf(full, sizeof full, "%s%s", getenv("LAB_ROOT") ? getenv("LAB_ROOT") : "", path);
    return fopen(full, mode);
}

static int fault(const char *call)
{
    char name[64], effect[16], uuid[64] = "", path[64];
    snprintf(path, sizeof path, "/etc/lab/cuda-fault-%s", version);
    FILE *file = state(path, "r");
    if (!file && !(file = state("/etc/lab/cuda-fault", "r")))
        return 0;
    int fields = fscanf(file, "%63s %15s %63s", name, effect, uuid);
    fclose(file);
    if (fields < 2 || strncmp(call, name, strlen(name)) || (*uuid && strcmp(uuid, gpus[0].uuid)))
        return 0;
    while (!strcmp(effect, "hang"))
        pause();
    if (!strcmp(effect, "crash"))
        abort();
    if (!strcmp(effect, "slow"))
        usleep(200000);
    wrong = !strcmp(effect, "wrong");
    return atoi(effect);
}

#define NEED(condition, error) do { if (!(condition)) return error; } while (0)
#define FAULT() do { int error = fault(__func__); NEED(!error, error); } while (0)
#define ON_DEVICE(device) NEED(started, NOT_INITIALIZED); NEED(device >= 0 && device < count, INVALID_DEVICE); FAULT()
#define IN_CONTEXT() NEED(current, INVALID_CONTEXT); FAULT()

static int is_version(const char *version)
{
    char line[4400], name[64];
    int found = 0;
    snprintf(name, sizeof name, "/libcuda.so.%s\n", version);
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

/* The branch of this library where it is cuda-compat's copy, and 0 otherwise. */
static int compat_branch(void)
{
    char line[4400], *name;
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if ((name = strstr(line, "/compat/libcuda.so.")))
            found = atoi(name + strlen("/compat/libcuda.so."));
    fclose(maps);
    return found;
}

static int fabric_manager_runs(void)
{
    char path[64] = "/proc/";
    FILE *file = state("/run/lab/fabric-manager", "r");
    if (!file)
        return 0;
    int read = fscanf(file, "%20s", path + strlen(path));
    fclose(file);
    return read == 1 && !access(path, F_OK);
}

CUresult cuInit(unsigned int flags)
{
    char line[256];
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int nvswitch = 0;
    FILE *file = state("/run/lab/cuda", "r");
    NEED(!flags, INVALID_VALUE);
    NEED(file, NO_DEVICE);
    for (count = 0; count < 16 && fgets(line, sizeof line, file);) {
        struct gpu *gpu = &gpus[count];
        sscanf(line, "module %31s", version);
        nvswitch |= !strcmp(line, "nvswitch\n");
        if (sscanf(line, "gpu %63s %d.%d %zu %95[^\n]", gpu->uuid, &gpu->major, &gpu->minor, &gpu->mib, gpu->name) == 5)
            count += !visible || strstr(visible, gpu->uuid);
    }
    fclose(file);
    FAULT();
    NEED(count, NO_DEVICE);
    NEED(is_version(version) || compat_branch() > atoi(version), DRIVER_MISMATCH);
    NEED(!nvswitch || fabric_manager_runs(), NOT_READY);
    branch = compat_branch() ? compat_branch() : atoi(version);
    started = 1;
    return 0;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = (int)error == NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY" : NULL;
    return *name ? 0 : INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version)
{
    static const int native[][2] = {{620, 13050}, {595, 13020}, {590, 13010}, {580, 13000}, {570, 12080},
                                    {550, 12040}, {535, 12020}, {0, 11040}};
    int row = 0;
    while (branch < native[row][0])
        row++;
    *version = native[row][1];
    return 0;
}

CUresult cuDeviceGetCount(int *result) { ON_DEVICE(0); *result = count; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { ON_DEVICE(ordinal); *device = ordinal; return 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { ON_DEVICE(device); *bytes = gpus[device].mib << 20; return 0; }

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ON_DEVICE(device);
    snprintf(name, length, "%s", gpus[device].name);
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ON_DEVICE(device);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 1; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpus[device].major; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpus[device].minor; return 0;
    default: return INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ON_DEVICE(device);
    FILE *log = state("/run/lab/cuda-contexts", "a"); /* for tests to see which GPUs were disturbed */
    if (log) {
        fprintf(log, "%s\n", gpus[device].uuid);
        fclose(log);
    }
    *context = (CUcontext)&gpus[device];
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    NEED((struct gpu *)context >= gpus && (struct gpu *)context < gpus + count, INVALID_CONTEXT);
    current = (struct gpu *)context;
    return 0;
}

CUresult cuCtxSynchronize(void) { IN_CONTEXT(); return 0; }

static char *at(CUdeviceptr address, size_t size)
{
    return address >= BASE && address - BASE + size <= allocated ? memory + (address - BASE) : NULL;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    IN_CONTEXT();
    NEED(!memory, INVALID_VALUE);
    memory = calloc(allocated = size, 1);
    *address = BASE;
    return 0;
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned int flags)
{
    IN_CONTEXT();
    NEED(!flags, INVALID_VALUE);
    *pointer = malloc(size);
    return 0;
}

/* At 0.5 GB/s. The speed of memcpy itself varies with the machine's load, and would make some GPUs look slow. */
static void copy(void *to, const void *from, size_t size)
{
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_nsec += 2 * size;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    memcpy(to, from, size);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    IN_CONTEXT();
    NEED(at(to, size), INVALID_VALUE);
    copy(at(to, size), from, size);
    return 0;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    IN_CONTEXT();
    NEED(at(from, size), INVALID_VALUE);
    copy(to, at(from, size), size);
    ((char *)to)[size - 1] ^= wrong;
    return 0;
}

#include "ptx.h"

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    IN_CONTEXT();
    NEED(parse(image), INVALID_PTX);
    *module = (CUmodule)program;
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    IN_CONTEXT();
    NEED((void *)module == program && !strcmp(name, entry), NOT_FOUND);
    *function = (CUfunction)entry;
    return 0;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int blocks, unsigned int grid_y, unsigned int grid_z,
                        unsigned int threads, unsigned int block_y, unsigned int block_z, unsigned int shared,
                        CUstream stream, void **parameters, void **extra)
{
    IN_CONTEXT();
    NEED((void *)function == entry && grid_y * grid_z * block_y * block_z == 1 && threads <= 1024, INVALID_VALUE);
    NEED(!shared && !stream && parameters && !extra, INVALID_VALUE);
    for (unsigned int index = 0; index < blocks * threads; index++)
        NEED(run_thread(index / threads, threads, index % threads, parameters), ILLEGAL_ADDRESS);
    return 0;
}
