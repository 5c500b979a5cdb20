/* SPDX-License-Identifier: MIT */
/* Holds on to registered memory, as far as that can be done from outside the kernel. */

#include "emulator/verbs/backing.h"

#include "common/thp.h"

int backing_borrow(struct backing *backing, const char *kind, struct process *process,
                   uint64_t address)
{
    backing->kind = kind;
    backing->process = process;
    backing->address = address;
    return process ? 0 : -ENOMEM;
}

int backing_map_file(struct backing *backing, int fd, uint64_t offset, uint64_t length,
                     bool writable)
{
    struct stat status;
    uint64_t unit, start;
    void *mapping;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -EINVAL;
    /* A file of huge pages gives their size as its block size. */
    unit = round_up(MAX(status.st_blksize, 1), page_size());
    if (!range_fits(offset, length, round_up(status.st_size, page_size())))
        return -EFAULT;
    start = offset / unit * unit;
    backing->mapping_size = round_up(offset + length, unit) - start;
    /* A NIC takes no faults on pinned memory, and the emulator takes one for each page it maps. */
    mapping = rd_thp_map(backing->mapping_size, PROT_READ | (writable ? PROT_WRITE : 0), fd, start);
    if (mapping == MAP_FAILED)
        return -errno;
    backing->mapping = mapping;
    return backing_borrow(backing, "shared", process_self(), (uintptr_t)mapping + offset - start);
}

static int charge(struct backing *backing, struct call *call, uint64_t address, uint64_t length)
{
    uint64_t bytes = round_up(address % page_size() + length, page_size());

    if (!call_is_capable(call, CAP_IPC_LOCK)) {
        if (!call->request.memlock_limit)
            return -EPERM;
        if (!range_fits(call->process->pinned_bytes, bytes, call->request.memlock_limit))
            return -ENOMEM;
    }
    backing->charged = process_ref(call->process);
    backing->charge = bytes;
    call->process->pinned_bytes += bytes;
    return 0;
}

int backing_pin(struct backing *backing, struct call *call, uint64_t address, uint64_t length,
                bool writable)
{
    const struct question *range;
    int error;

    if (!length || !range_fits(address, length, UINT64_MAX - page_size()))
        return -EINVAL;
    error = charge(backing, call, address, length);
    if (!error)
        error = call_describe_range(call, address, length, &range);
    if (error)
        return error;
    if (!range->answer.readable || (writable && !range->answer.writable))
        return -EFAULT;

    if (range->fd >= 0) {
        error = backing_map_file(backing, range->fd, range->answer.file_offset, length,
                                 range->answer.writable);
        /* The descriptor that was found may allow less than the one that was mapped. */
        if (error != -EACCES && error != -EPERM)
            return error;
    }
    return backing_borrow(backing, "private", process_ref(call->process), address);
}

void backing_release(struct backing *backing)
{
    if (backing->mapping)
        munmap(backing->mapping, backing->mapping_size);
    if (backing->charged)
        backing->charged->pinned_bytes -= backing->charge;
    process_unref(backing->charged);
    process_unref(backing->process);
    *backing = (struct backing){0};
}

bool backing_transfer(const struct backing *backing, uint64_t offset, void *data, size_t size,
                      bool write)
{
    return write ? process_write(backing->process, backing->address + offset, data, size)
                 : process_read(backing->process, backing->address + offset, data, size);
}
