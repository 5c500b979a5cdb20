/* SPDX-License-Identifier: MIT */
/* Protection and transport domains. Their commands are no more than a header. */
#pragma once

enum {
    PRM_OP_ALLOC_PD = 0x800,
    PRM_OP_ALLOC_TRANSPORT_DOMAIN = 0x816,
};
