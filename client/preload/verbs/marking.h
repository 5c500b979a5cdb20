/* SPDX-License-Identifier: MIT */
/* What --tos and --sl do. */
#pragma once

#include <infiniband/verbs.h>

/* Changes an address of a QP or an address handle. */
void mark_address(struct ibv_context *context, struct ibv_ah_attr *address);
