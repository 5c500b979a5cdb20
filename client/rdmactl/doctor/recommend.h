/* SPDX-License-Identifier: MIT */
/* Which ports a job should use, and how, in the words of NCCL and UCX. */
#pragma once

#include "client/rdmactl/doctor/exam.h"

/* After the checks: fills in the environment, and says of each other port why it is left out. */
void recommend(struct exam *exam);
