/* SPDX-License-Identifier: MIT */
/* Finds out how a range of the process's own addresses is mapped. */

#include "emulator/shim/shim.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

struct mapping {
    uint64_t start, end, offset, inode;
    unsigned major, minor;
    char mode[5];
};

static bool parse_mapping(const char *line, struct mapping *m)
{
    return sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64, &m->start,
                  &m->end, m->mode, &m->offset, &m->major, &m->minor, &m->inode) == 7;
}

static bool maps_file(const struct mapping *m, int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == m->inode &&
           status.st_dev == makedev(m->major, m->minor);
}

/* Duplicates an open descriptor of the mapped file, if the process still has one. */
static int find_file(const struct mapping *m)
{
    DIR *fds = opendir("/proc/self/fd");
    const struct dirent *entry;
    int found = -1;

    if (!fds)
        return -1;
    while (found < 0 && (entry = readdir(fds))) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (entry->d_name[0] == '.' || !maps_file(m, fd))
            continue;
        /* Another thread may have closed the descriptor meanwhile. */
        found = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (found >= 0 && !maps_file(m, found)) {
            close(found);
            found = -1;
        }
    }
    closedir(fds);
    return found;
}

/* Whether @next goes on in the file where @first would, as the pieces of a split mapping do. */
static bool continues(const struct mapping *first, const struct mapping *next)
{
    return next->mode[3] == 's' && next->inode == first->inode && next->major == first->major &&
           next->minor == first->minor &&
           next->offset - first->offset == next->start - first->start;
}

int shim_describe_range(uint64_t address, uint64_t length, struct wire_answer *answer)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    struct mapping first = {0}, m;
    uint64_t covered = address;
    bool writable = true, shared = true;
    char *line = NULL;
    size_t capacity = 0;

    if (!maps)
        return -1;
    while (covered - address < length && getline(&line, &capacity, maps) > 0) {
        if (!parse_mapping(line, &m) || m.end <= covered)
            continue;
        if (m.start > covered || (m.mode[0] != 'r' && m.mode[1] != 'w'))
            break;
        if (covered == address)
            first = m;
        writable = writable && m.mode[1] == 'w';
        shared = shared && continues(&first, &m);
        covered = m.end;
    }
    free(line);
    fclose(maps);

    answer->readable = covered - address >= length;
    answer->writable = answer->readable && writable;
    answer->file_offset = first.offset + (address - first.start);
    return answer->readable && shared ? find_file(&first) : -1;
}
