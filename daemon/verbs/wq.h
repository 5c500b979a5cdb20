/* SPDX-License-Identifier: MIT */
/* What polling needs of receive work queues. */
#pragma once

#include "daemon/core/kind.h"

/* On a worker: records that the device has taken it to err. */
void rd_wq_record_failure(struct rd_object *wq);
