/* SPDX-License-Identifier: MIT */
/* Opening $RDMAD_REGION_PATH, and mapping it where the daemon has registered it. */

/* Fortified headers define open() inline. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "client/preload/entry/entry.h"
#include "client/preload/line.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static bool is_region(const struct stat *file)
{
    const struct run_memory *memory = &run_settings()->memory;

    return file->st_dev == memory->device && file->st_ino == memory->inode;
}

/*
 * The path leads through /proc to a descriptor that COMMAND has inherited. That fails once COMMAND
 * has closed it or ended, and for writing once the region has had a reader. Then the daemon is
 * asked.
 */
static int open_region(const char *path, int flags)
{
    struct stat file;

    if (run_settings()->memory.is_read_only && (flags & O_ACCMODE) != O_RDONLY) {
        line_print("The region is published, so " RUN_REGION_PATH " opens only for reading.");
        errno = EACCES;
        return -1;
    }

    int fd = stat(path, &file) == 0 && is_region(&file) ? NEXT(open)(path, flags, 0) : -1;

    if (fd >= 0 || errno == EEXIST || !run_module())
        return fd;
    return run_module()->open_region(flags);
}

static bool is_region_path(const char *path)
{
    const char *volatile checked = path; /* declared nonnull, but programs do pass NULL */

    return run_settings()->path[0] && checked && strcmp(path, run_settings()->path) == 0;
}

#define OPEN(name) \
    EXPORTED int name(const char *file, int oflag, ...) \
    { \
        mode_t mode = 0; \
        if (is_region_path(file)) \
            return open_region(file, oflag & ~O_TRUNC); \
        if (oflag & O_CREAT || (oflag & O_TMPFILE) == O_TMPFILE) { \
            va_list arguments; \
            va_start(arguments, oflag); \
            mode = va_arg(arguments, mode_t); \
            va_end(arguments); \
        } \
        return NEXT(name)(file, oflag, mode); \
    }
OPEN(open)
OPEN(open64)

static bool is_region_fd(int fd)
{
    struct stat file;
    int saved = errno;
    bool is = run_settings()->region[0] && fstat(fd, &file) == 0 && is_region(&file);

    errno = saved;
    return is;
}

static void explain_elsewhere(const char *reason)
{
    static atomic_flag is_said = ATOMIC_FLAG_INIT;
    struct line line = {0};

    if (atomic_flag_test_and_set(&is_said))
        return;
    line_add(&line, "A mapping of the region cannot use the daemon's registration, since %s.",
             reason);
    line_print(line.text);
}

/*
 * Linked calls find this, but dlsym() does not, since it is no default version. UCX patches the
 * mmap() that dlsym() gives it, and must get the C library's in order to see all that is mapped.
 */
#if __has_attribute(symver)
#define EXPORT_AS(name) \
    __attribute__((symver(name "@" MMAP_VERSION))) EXPORTED __typeof__(mmap) run_mmap
#else
#define EXPORT_AS(name) __asm__(".symver run_mmap, " name "@" MMAP_VERSION)
#endif

EXPORTED __typeof__(mmap) run_mmap;
EXPORT_AS("mmap");
#if __WORDSIZE == 64
EXPORT_AS("mmap64");
#endif

/* The address is only a hint, which the kernel follows if the range is free. */
void *run_mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    __typeof__(mmap) *map = NEXT(mmap);

    if (fd < 0 || flags & MAP_ANONYMOUS || !is_region_fd(fd))
        return map(addr, len, prot, flags, fd, offset);

    uint64_t iova = run_settings()->memory.iova;
    void *wanted = (void *)(uintptr_t)(iova + offset); // NOLINT(performance-no-int-to-ptr)
    bool is_shared = flags & MAP_SHARED, is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    void *mapping =
        map(iova && is_shared && !is_fixed ? wanted : addr, len, prot, flags, fd, offset);

    if (mapping == MAP_FAILED)
        return mapping;
    if (!iova)
        explain_elsewhere("the region has \"addressing\": \"offsets\"");
    else if (!is_shared)
        explain_elsewhere("it is private");
    else if (mapping != wanted)
        explain_elsewhere(is_fixed ? "the program has fixed its address"
                                   : "the region's address is taken, as by an earlier mapping");
    return mapping;
}

/* An allocator may call mmap() with its lock held, which is no time to look a symbol up. */
__attribute__((constructor)) static void look_up_early(void)
{
    int saved = errno;

    run_mmap(NULL, 0, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved;
}
