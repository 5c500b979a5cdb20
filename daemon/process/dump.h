/* SPDX-License-Identifier: MIT */
/* What the kernel's resource tracking lists on one device, as it lists it. For workers. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum rd_tracked_type {
    RD_TRACKED_QP,
    RD_TRACKED_CONTEXT,
    RD_TRACKED_PD,
    RD_TRACKED_CQ,
    RD_TRACKED_CM_ID,
    RD_TRACKED_MR,
    RD_TRACKED_COUNTER,
    RD_TRACKED_TYPES
};

#define RD_NO_ID UINT32_MAX

/* The members that do not apply to its type are zero, or RD_NO_ID for the first three. */
struct rd_tracked {
    uint32_t pd, context; /* the kernel's numbers for them */
    uint32_t qp_num;      /* also that of a CM id */
    pid_t thread;         /* that made it; 0 once that has ended */
    bool is_kernels;
    uint64_t length;

    uint32_t port, dest_qp_num, send_psn, recv_psn;
    uint8_t qp_type, qp_state;

    char *local, *remote; /* a CM id's ADDRESS:PORT, or NULL */
    GArray *bound_qps;    /* a counter set's QP numbers */
    GHashTable *values;   /* a counter set's: interned name -> uint64_t */

    struct rd_process *owner; /* for whoever sorts them by process */
};

struct rd_dump {
    GArray *lists[RD_TRACKED_TYPES]; /* rd_tracked */
    int outcomes[RD_TRACKED_TYPES];  /* 0 or a negative errno; a list that failed is empty */
};

/* A brief one has the QPs, and beyond those only what it takes to find out who uses the device. */
void rd_dump_read(struct rd_dump *dump, int device_index, bool is_brief);
void rd_dump_clear(struct rd_dump *dump);

bool rd_dump_has_ownerless_qps(const struct rd_dump *dump);

#define RD_EACH_TRACKED(item, array) \
    for (struct rd_tracked *item = (struct rd_tracked *)(array)->data; \
         item && item != (struct rd_tracked *)(array)->data + (array)->len; item++)
