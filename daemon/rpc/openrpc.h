/* SPDX-License-Identifier: MIT */
/* The OpenRPC document. */
#pragma once

#include <stdbool.h>

/* The caller frees it. */
char *rd_openrpc_text(bool is_pretty);
