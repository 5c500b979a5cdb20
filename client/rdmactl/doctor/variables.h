/* SPDX-License-Identifier: MIT */
/* The variables that tell NCCL and UCX which ports to use, and what they cannot find out. */
#pragma once

#include "client/rdmactl/doctor/exam.h"

/* `chosen` has at least one struct exam_port. */
void set_variables(struct exam *exam, const GPtrArray *chosen);
