/* SPDX-License-Identifier: MIT */
/* The msi_vector kind, as its event queues see it. */
#pragma once

#include "daemon/core/kind.h"

/* Embed it. The loop calls it after each interrupt. */
struct rd_msi_listener {
    void (*on_interrupt)(struct rd_msi_listener *listener);
};

void rd_msi_listen(struct rd_object *vector, struct rd_msi_listener *listener);
void rd_msi_unlisten(struct rd_object *vector, struct rd_msi_listener *listener);
