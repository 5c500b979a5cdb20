/* SPDX-License-Identifier: MIT */
/* The parameters and state of a context. */
#pragma once

#include "daemon/core/kind.h"

#define RD_CONTEXT_PARAMS(X) \
    X(BOOL, devx, \
      "True: fail unless the device grants mlx5 DevX; false: refuse the methods that need it; by " \
      "default it is used where granted") \
    X(LIST(FD), cap_fds, \
      "Open capability devices, such as /dev/infiniband/mlx5_perm_ctrl_local, whose rights its " \
      "firmware commands get", \
      .min = 1, .max = 8)
RD_PARAMS(rd_context_params, RD_CONTEXT_PARAMS);

#define RD_CONTEXT_STATE(X) \
    X(BOOL, is_default, \
      "Whether the daemon opened it for a \"device\" parameter, and closes it when nothing needs " \
      "it", \
      .key = "default", .column = true) \
    X(BOOL, devx, "Whether methods that need mlx5 DevX, such as scheduling, work in it", \
      .column = true)
RD_RESULT(rd_context_state, RD_CONTEXT_STATE);
