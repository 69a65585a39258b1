/* Preloaded into a host's programs: springs a fault at one exact step. /run/trip holds "kill PATTERN" or
 * "fill PATTERN". The first program to rename, link or unlink a matching name kills its process group, or fills the disk. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static void fill(void)
{
    int file = open("/filler", O_WRONLY | O_CREAT, 0600);
    off_t size = 0;
    for (off_t step = 1 << 24; step >= 4096; step /= 2)
        while (fallocate(file, 0, size, step) == 0)
            size += step;
    close(file);
}

static void pass(const char *name)
{
    char order[256] = "";
    int saved = errno, file = open("/run/trip", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t length = read(file, order, sizeof order - 1);
        close(file);
        if (length > 5 && fnmatch(order + 5, name, 0) == 0 && syscall(SYS_unlinkat, AT_FDCWD, "/run/trip", 0) == 0)
            order[0] == 'k' ? (void)kill(0, SIGKILL) : fill();
    }
    errno = saved;
}

#define WRAP(function, parameters, ...) \
    int function parameters \
    { \
        pass(to); \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #function))(__VA_ARGS__); \
    }

WRAP(rename, (const char *from, const char *to), from, to)
WRAP(renameat, (int here, const char *from, int there, const char *to), here, from, there, to)
WRAP(link, (const char *from, const char *to), from, to)
WRAP(symlink, (const char *from, const char *to), from, to)
WRAP(unlink, (const char *to), to)
WRAP(unlinkat, (int there, const char *to, int flags), there, to, flags)
