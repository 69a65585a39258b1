/* Every other stand-in library. As cuDNN it tells its version, and gives a handle where libcuda is up to it. */
#include <dlfcn.h>
#include <stddef.h>
#include <unistd.h>

static volatile size_t version = VERSION_NUMBER;

size_t cudnnGetVersion(void) { return version; }

const char *cudnnGetErrorString(int status) { return status ? "CUDNN_STATUS_NOT_INITIALIZED" : "CUDNN_STATUS_SUCCESS"; }

int cudnnCreate(void **handle)
{
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int (*start)(unsigned int) = cuda ? dlsym(cuda, "cuInit") : NULL;
    int (*tell)(int *) = cuda ? dlsym(cuda, "cuDriverGetVersion") : NULL;
    int runs = 0, needs = access("/usr/share/lab/cudnn-for-cuda-13", F_OK) ? 0 : 13000;
    *handle = cuda;
    return start && !start(0) && !tell(&runs) && runs >= needs ? 0 : 1001;
}
