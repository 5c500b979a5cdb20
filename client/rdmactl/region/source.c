/* SPDX-License-Identifier: MIT */
/* Opening, measuring and reading the input of region load. */
#include "client/rdmactl/region/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/rdmactl/arguments/value.h"
#include "client/rdmactl/output/format.h"
#include "client/rdmactl/region/copy.h"
#include "client/rdmactl/region/progress.h"

#define BUFFER_BYTES (1 << 20)

static int refuse_unreadable(const struct source *source, int number)
{
    return fail(EXIT_REFUSED, "Cannot read %s: %s.", source->label, strerror(number));
}

static int refuse_length(const struct source *source, const char *comparison)
{
    return fail(EXIT_REFUSED, "%s has %s than the %" PRIu64 " bytes that were expected.",
                source->label, comparison, source->size);
}

/* Files in /proc say that they are empty, so one that does is read like a pipe. */
static void find_extent(struct source *source)
{
    if (!S_ISREG(source->status.st_mode) && !S_ISBLK(source->status.st_mode))
        return;

    off_t start = lseek(source->fd, 0, SEEK_CUR), end = lseek(source->fd, 0, SEEK_END);

    source->can_seek = start >= 0 && end > start;
    if (source->can_seek) {
        source->offset = start;
        source->size = end - start;
    }
}

int source_open(struct source *source, const char *path, uint64_t size)
{
    *source = (struct source){.label = value_file_name(path), .fd = value_open_file(path)};
    if (source->fd < 0 || fstat(source->fd, &source->status) < 0)
        return refuse_unreadable(source, errno);
    if (S_ISDIR(source->status.st_mode))
        return refuse_unreadable(source, EISDIR);
    if (S_ISFIFO(source->status.st_mode))
        fcntl(source->fd, F_SETPIPE_SZ, BUFFER_BYTES);
    find_extent(source);
    if (size && source->size && size != source->size)
        return fail(EXIT_REFUSED, "%s has %" PRIu64 " bytes, and --size says %" PRIu64 ".",
                    source->label, source->size, size);
    source->size = MAX(source->size, size);
    return EXIT_OK;
}

void source_close(struct source *source)
{
    if (source->fd >= 0)
        close(source->fd);
    source->fd = -1;
}

static uint64_t available_memory(void)
{
    static const char label[] = "MemAvailable:";
    g_autofree char *text = NULL;
    const char *line =
        g_file_get_contents("/proc/meminfo", &text, NULL, NULL) ? strstr(text, label) : NULL;

    return line ? g_ascii_strtoull(line + strlen(label), NULL, 10) * 1024 : UINT64_MAX;
}

static int refuse_endless(const struct source *source)
{
    g_autofree char *size = format_size(source->size);

    fail(EXIT_REFUSED, "%s has more than %s, and the host lacks the memory to hold that twice.",
         source->label, size);
    hint("With --size, it is read straight into the region.");
    return EXIT_REFUSED;
}

static int spool(struct source *source, const struct session *session, int into)
{
    g_autofree char *buffer = g_malloc(BUFFER_BYTES);
    uint64_t room = available_memory() / 2;

    for (ssize_t count; (count = read(source->fd, buffer, BUFFER_BYTES)) != 0;) {
        if (count < 0)
            return refuse_unreadable(source, errno);
        if (source->size + count > room)
            return refuse_endless(source);
        errno = ENOSPC;
        if (write(into, buffer, count) != count)
            return fail(EXIT_REFUSED, "Cannot keep %s in memory: %s.", source->label,
                        strerror(errno));
        source->size += count;
        progress_show(session, "Reading", source->size, 0);
    }
    if (source->size == 0)
        return fail(EXIT_REFUSED, "%s is empty, and a region cannot be.", source->label);
    return EXIT_OK;
}

int source_measure(struct source *source, const struct session *session)
{
    if (source->size)
        return EXIT_OK;

    int fd = memfd_create("rdmactl-load", MFD_CLOEXEC);

    if (fd < 0)
        return refuse_unreadable(source, errno);

    int status = spool(source, session, fd);

    close(source->fd);
    source->fd = fd;
    source->can_seek = true;
    fstat(fd, &source->status);
    return status;
}

static bool has_changed(const struct source *source)
{
    struct stat now;

    return fstat(source->fd, &now) < 0 || now.st_size != source->status.st_size ||
           now.st_mtim.tv_sec != source->status.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != source->status.st_mtim.tv_nsec;
}

int source_read(const struct source *source, const struct session *session, uint8_t *mapping)
{
    int r = copy_run(&(struct copy){.session = session,
                                    .bytes = mapping,
                                    .length = source->size,
                                    .fd = source->fd,
                                    .can_seek = source->can_seek,
                                    .offset = source->offset});

    if (source->can_seek && has_changed(source))
        return fail(EXIT_REFUSED, "%s changed while it was being read.", source->label);
    if (r < 0)
        return r == -ENODATA ? refuse_length(source, "fewer") : refuse_unreadable(source, -r);
    if (source->can_seek)
        return EXIT_OK;

    ssize_t more = read(source->fd, &(char){0}, 1);

    if (more < 0)
        return refuse_unreadable(source, errno);
    return more > 0 ? refuse_length(source, "more") : EXIT_OK;
}
