/* SPDX-License-Identifier: MIT */
/* The parameters and state of an address handle. */
#pragma once

#include "daemon/verbs/path.h"

#define RD_AH_PARAMS(X) \
    X(REF(pd), pd, "Protection domain", .required = true, .column = true) \
    X(INLINE(rd_path), path, "")
RD_PARAMS(rd_ah_params, RD_AH_PARAMS);

#define RD_AH_STATE(X) \
    X(U8, port_num, "Local port") \
    X(U8, sgid_index, "Index of the local GID, if the path is global", .optional = true) \
    X(REF(qp), qp, "The QP that it is mapped to", .optional = true)
RD_RESULT(rd_ah_state, RD_AH_STATE);
