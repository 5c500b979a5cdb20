/* SPDX-License-Identifier: MIT */
/* The processes that are attached to a region, and clearing up after them. */
#pragma once

#include "client/verbs/sharing.h"
#include "daemon/core/event.h"
#include "daemon/region/registration.h"

extern const struct rd_event_type rd_region_attached_event, rd_region_detached_event;

/* A pipe and, in a shared context, a table of QPs. */
#define RD_ATTACHMENT_DESCRIPTORS 2

struct rd_attachment {
    struct rd_region *region;
    uint64_t number;
    struct rd_user *user;
    pid_t pid;
    int64_t since;
    struct rd_registration *registration; /* NULL if it has the memory only */
    uint32_t epoch;                       /* of the context that it got; 0: none */

    int pipe_fd; /* the read end */
    int table_fd;
    bool has_ended;
    uint32_t destroyed_qps;

    /* The loop's. */
    struct event *watch;
    struct rd_charge descriptors;
    bool is_announced;
};

/* A QP that an attacher has in its table. */
struct rd_reported_qp {
    const struct rd_attachment *attachment;
    uint32_t index;
    struct rd_qp_slot slot;
};

/* All of these need the region's turn. On a worker: */

/* Enters a copy of `who`, filled in down to `registration`. The caller owns *write_end. */
int rd_attachment_begin(const struct rd_attachment *who, struct rd_attachment **attachment,
                        int *write_end, struct rd_error *error);

/* Destroys the QPs that it reported. It stays in the list until rd_attachments_publish(). */
void rd_attachment_end(struct rd_attachment *attachment);

/*
 * Of all that share the region's contexts, ends those whose pipe has closed. Then sweeps the
 * contexts that have no attacher.
 */
void rd_attachments_reap(struct rd_region *region);

/* For a companion that goes: those who hold a context of its primary become the primary's. */
void rd_attachments_hand_over(struct rd_region *region);

/* Anywhere. */

/* Those in the registration's present context, through any region, as rd_reported_qp. */
GArray *rd_reported_qps(const struct rd_registration *registration);

/* Writes slot.leaves back. */
int rd_reported_qp_save_leaves(const struct rd_reported_qp *qp);

bool rd_attachment_is_present(const struct rd_attachment *attachment);
void rd_attachment_free(struct rd_attachment *attachment);

/* On the loop: */

/* Announces and watches the new ones, and drops those that have ended. */
void rd_attachments_publish(struct rd_region *region);
void rd_attachments_unwatch(struct rd_region *region);

/* Takes over those of the last run from the descriptor store. */
void rd_attachments_inherit(struct rd_region *region);
