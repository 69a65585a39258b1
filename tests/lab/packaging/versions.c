/* cuTENSOR, cuSPARSELt, NVSHMEM and TensorRT, as far as they tell their version. The calls are those of their headers.
 * RELEASE is major * 10000 + minor * 100 + patch. */
#include <stddef.h>

enum { MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL };
static const int parts[] = {RELEASE / 10000, RELEASE / 100 % 100, RELEASE % 100};

size_t cutensorGetVersion(void) { return RELEASE; }
int getInferLibVersion(void) { return RELEASE; }

int cusparseLtGetProperty(int type, int *value)
{
    if (type < MAJOR_VERSION || type > PATCH_LEVEL) return 3;
    *value = parts[type];
    return 0;
}

void nvshmemx_vendor_get_version_info(int *major, int *minor, int *patch)
{
    *major = parts[MAJOR_VERSION], *minor = parts[MINOR_VERSION], *patch = parts[PATCH_LEVEL];
}
