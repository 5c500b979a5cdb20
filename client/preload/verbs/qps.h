/* SPDX-License-Identifier: MIT */
/* The program's QPs. */
#pragma once

#include <infiniband/verbs.h>

/* Explains it, if it is the first of its QP. Keeps errno. */
void note_error_completion(struct ibv_context *verbs, const struct ibv_wc *completion);
