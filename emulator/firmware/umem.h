/* SPDX-License-Identifier: MIT */
/* UMEMs: the memory in which the queues that firmware commands make have their entries. */
#pragma once

#include "emulator/firmware/firmware.h"

/* Bytes of a UMEM, as a command names them. */
struct umem_range {
    uint32_t id;
    uint64_t offset, length;
};

extern const struct object_type umem_type;

/* The object that @box creates: a UMEM on a range that its process has mapped for DMA. */
void umem_create(struct mailbox *box, uint64_t address, uint64_t length, unsigned rights);
/* The UMEM, which the object that @box has created then uses; NULL unless it has the range. */
struct object *umem_use(const struct mailbox *box, struct umem_range range);
bool umem_transfer(const struct object *umem, uint64_t offset, void *data, size_t size, bool write);

/*
 * Finds the entries and the doorbell record of the queue that @box has created. The queue then
 * uses both UMEMs, and its `creator` is the address space in which both addresses hold.
 */
enum prm_status umem_place_queue(const struct mailbox *box, struct umem_range entries,
                                 struct umem_range record, __u64 *entries_address,
                                 __u64 *record_address);
