/* SPDX-License-Identifier: MIT */
/* Copies between a mapping and a file in pieces, on several threads. */
#include "client/rdmactl/region/copy.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/rdmactl/region/progress.h"

#define PIECE_BYTES (UINT64_C(4) << 20)
#define MAX_THREADS 16

struct workers {
    const struct copy *copy;
    _Atomic uint64_t started, done;
    atomic_int error;
};

static ssize_t read_or_write(const struct copy *copy, uint64_t at, uint64_t length)
{
    uint8_t *bytes = copy->bytes + at;
    off_t offset = (off_t)(copy->offset + at);

    if (copy->is_saving)
        return copy->can_seek ? pwrite(copy->fd, bytes, length, offset)
                              : write(copy->fd, bytes, length);
    return copy->can_seek ? pread(copy->fd, bytes, length, offset) : read(copy->fd, bytes, length);
}

static int copy_piece(const struct copy *copy, uint64_t start, uint64_t length)
{
    /* Read faults map many pages at once, and shared memory is writable after them too. */
    madvise(copy->bytes + start, length, MADV_POPULATE_READ);
    for (uint64_t done = 0; done < length;) {
        ssize_t count = read_or_write(copy, start + done, length - done);

        if (count == 0)
            return -ENODATA;
        if (count < 0 && errno != EINTR)
            return -errno;
        done += MAX(count, 0);
    }
    /* Frees the page tables now, which the final munmap() would else do on one thread. */
    madvise(copy->bytes + start, length, MADV_DONTNEED);
    return 0;
}

/* False when there is no more to do. */
static bool copy_next_piece(struct workers *workers)
{
    uint64_t start = atomic_fetch_add(&workers->started, PIECE_BYTES);

    if (start >= workers->copy->length || workers->error < 0)
        return false;

    uint64_t length = MIN(PIECE_BYTES, workers->copy->length - start);
    int r = copy_piece(workers->copy, start, length);

    if (r < 0)
        workers->error = r;
    else
        workers->done += length;
    return r == 0;
}

static void *copy_pieces(void *workers)
{
    while (copy_next_piece(workers))
        continue;
    return NULL;
}

int copy_run(const struct copy *copy)
{
    const char *label = copy->is_saving ? "Saving" : "Loading";
    size_t wanted = MIN(MIN(MAX_THREADS, g_get_num_processors()), copy->length / PIECE_BYTES);
    struct workers workers = {.copy = copy};
    pthread_t threads[MAX_THREADS];
    size_t count = 0;

    while (copy->can_seek && count + 1 < wanted &&
           pthread_create(&threads[count], NULL, copy_pieces, &workers) == 0)
        count++;
    while (copy_next_piece(&workers))
        progress_show(copy->session, label, workers.done, copy->length);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    if (workers.error == 0)
        progress_show(copy->session, label, workers.done, copy->length);
    return workers.error;
}
