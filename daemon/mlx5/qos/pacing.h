/* SPDX-License-Identifier: MIT */
/* What a QP's rate limit and a pacing entry share. */
#pragma once

#include "daemon/core/kind.h"

#define RD_PACING "packet pacing"

#define RD_BURST(X) \
    X(SIZE, max_burst_sz, "Most bytes in one burst; 0: the device's default", .max = UINT32_MAX, \
      .always = true, .column = true) \
    X(SIZE, typical_pkt_sz, "Size of a typical packet; 0: the device's default", \
      .max = UINT16_MAX, .always = true)

/* Refuses a device that cannot pace, and a rate in kbit/s, other than 0, outside its range. */
int rd_check_pacing(struct rd_call *call, uint32_t rate_limit);
