/* SPDX-License-Identifier: MIT */
/* Judges the facts: makes every check, and then gives the advice for jobs. */
#pragma once

#include "client/rdmactl/doctor/exam.h"

/* After exam_begin(). */
void diagnose(struct exam *exam);
