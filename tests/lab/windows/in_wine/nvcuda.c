/* The lab's libcuda as a DLL. Windows has no /proc, so a file stands in for the list of loaded libraries. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define fopen(path, mode) fopen(strcmp(path, "/proc/self/maps") ? path : "C:/lab/maps", mode)
#define pause() usleep(100000)

#include "../../packaging/libcuda.c"
