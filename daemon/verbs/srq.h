/* SPDX-License-Identifier: MIT */
/* What QPs need of shared receive queues. */
#pragma once

#include "daemon/core/kind.h"

bool rd_srq_is_xrc(const struct rd_object *srq);
