/* SPDX-License-Identifier: MIT */
/*
 * The tables in which attachers report their QPs. Attachers decide how full those are, so they are
 * read a piece at a time, and on the loop only up to a bound. All of these need the region's lock.
 */
#pragma once

#include "daemon/region/attachment.h"

struct rd_reported_qp {
    const struct rd_attachment *attachment;
    uint32_t index;
    struct rd_qp_slot slot;
};

typedef void (*rd_qp_visitor)(struct rd_reported_qp *qp, void *data);

/* Visits the QPs of one attachment, and returns how many slots it has read. */
size_t rd_qp_table_visit(const struct rd_attachment *attachment, rd_qp_visitor visit, void *data);

/* On a worker: the same, without any that its marks show to have been destroyed since. */
void rd_qp_table_visit_held(const struct rd_attachment *attachment, rd_qp_visitor visit,
                            void *data);

/* Visits those in the registration's present context, through any region. */
void rd_qp_tables_visit(const struct rd_registration *registration, rd_qp_visitor visit,
                        void *data);

/* The same, but it opens no further table once it has read `max_slots`, and then returns false. */
bool rd_qp_tables_visit_some(const struct rd_registration *registration, size_t max_slots,
                             rd_qp_visitor visit, void *data);

/* Writes slot.leaves back. */
int rd_reported_qp_save_leaves(const struct rd_reported_qp *qp);

/* On a worker: destroys the attachment's QPs and their CQs, and returns how many QPs went. */
uint32_t rd_qp_table_destroy_queues(const struct rd_attachment *attachment);
