/* SPDX-License-Identifier: MIT */
/* The rows of the descriptor store's index. */
#include "daemon/base/fd_index.h"

#include "protocol/error.h"

#include <sys/mman.h>
#include <unistd.h>

int rd_fd_index_new(void)
{
    int fd = memfd_create("rdmad-fd-index", MFD_CLOEXEC);

    return fd < 0 ? rd_errno() : fd;
}

bool rd_fd_index_read(int index_fd, uint32_t slot, struct rd_fd_row *row)
{
    if (pread(index_fd, row, sizeof(*row), (off_t)(slot * sizeof(*row))) != sizeof(*row))
        return false;
    row->name[sizeof(row->name) - 1] = '\0';
    return true;
}

int rd_fd_index_write(int index_fd, uint32_t slot, const char *name, bool reports_loss)
{
    struct rd_fd_row row = {.reports_loss = reports_loss};

    if (g_strlcpy(row.name, name, sizeof(row.name)) >= sizeof(row.name))
        return -ENAMETOOLONG;
    return pwrite(index_fd, &row, sizeof(row), (off_t)(slot * sizeof(row))) < 0 ? rd_errno() : 0;
}
