/* SPDX-License-Identifier: MIT */
/* A region's memory, attached to and mapped in rdmactl. */
#pragma once

#include "client/rdmactl/session/session.h"

/* A zeroed struct means that nothing is mapped. */
struct mapping {
    struct rdmad_reply *reply; /* of region.attach; freeing it ends the attachment */
    uint8_t *bytes;
    uint64_t size;
};

/* Returns an exit status. Close it also after a failure. `protection` is as for mmap(). */
int mapping_open(struct mapping *mapping, struct session *session, const char *region,
                 int protection);
void mapping_close(struct mapping *mapping);

/* Refuses -H, since descriptors cannot go through ssh. Returns an exit status. */
int mapping_check_local(const struct session *session, const char *command);
