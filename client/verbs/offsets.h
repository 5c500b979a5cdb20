/* SPDX-License-Identifier: MIT */
/* What a region with offsets needs beyond one with pointers. Each of these accepts both. */
#pragma once

#include "client/verbs/region.h"

#include <rdma/rdma_user_ioctl_cmds.h>

/* Once the region has its MR: from then on, inline sends in its context may give its offsets. */
int offsets_add(struct rdmad_region *region);

/* Before the MR goes. Accepts a region that was never added. */
void offsets_remove(struct rdmad_region *region);

/*
 * For each command on its way to the kernel. While the process is attached to a region with
 * offsets, no new mlx5 QP scatters to the CQE, however and through whichever descriptor it is made.
 */
void offsets_amend_command(const struct ib_uverbs_ioctl_hdr *command);

/* ibv_create_qp() on the region's PD, for a QP that takes no offset for a pointer. */
struct ibv_qp *create_safe_qp(const struct rdmad_region *region, struct ibv_qp_init_attr *attr);
