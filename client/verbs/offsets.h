/* SPDX-License-Identifier: MIT */
/* Support for regions that are addressed by offsets. These accept any other region too. */
#pragma once

#include "client/verbs/region.h"

#include <rdma/rdma_user_ioctl_cmds.h>

/* Call once the region has its MR. Inline sends in its context may then use its offsets. */
int offsets_add(struct rdmad_region *region);

/* Call before the MR is released. Accepts a region that was never added. */
void offsets_remove(struct rdmad_region *region);

/*
 * For each command on its way to the kernel. While the process is attached to a region with
 * offsets, no new mlx5 QP scatters to the CQE, however and through whichever descriptor it is made.
 */
void offsets_amend_command(const struct ib_uverbs_ioctl_hdr *command);

/* ibv_create_qp() on the region's PD, for a QP that never dereferences an offset as a pointer. */
struct ibv_qp *create_safe_qp(const struct rdmad_region *region, struct ibv_qp_init_attr *attr);
