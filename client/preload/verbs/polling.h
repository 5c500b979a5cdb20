/* SPDX-License-Identifier: MIT */
/* Seeing the error completions that the program polls. */
#pragma once

#include <infiniband/verbs.h>

/* Each is called once, before the program has the context or the CQ. */
void watch_polls(struct ibv_context *context);
void watch_extended_cq(struct ibv_cq_ex *cq);
