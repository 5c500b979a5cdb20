/* SPDX-License-Identifier: MIT */
/* Counts the commands that a device is given, and fails or stalls the chosen ones. */
#pragma once

#include "emulator/core/device.h"

/* RDMA netlink's list of QPs. */
#define FAULT_LIST_QPS "list_qps"

struct fault {
    bool stall;
    const char *command; /* interned; NULL for any */
    uint64_t nth;        /* the first command affected, counting from 1 */
    uint64_t count;      /* how many in a row; 0 for all */
    int error;           /* a failure's negative errno */
    uint8_t status;      /* the firmware status behind it, or 0 */
    uint32_t syndrome;
    uint64_t milliseconds; /* after which a stall ends by itself, or 0 */

    uint64_t seen, fired;
    const char *fired_on;
};

void fault_add(struct device *device, const struct fault *fault);
/* Counts a command, whose name must be static. Returns the fault that applies to it, or NULL. */
const struct fault *fault_check(struct device *device, const char *command);
/* The same for a request that is no command of the verbs, and that only its own name affects. */
const struct fault *fault_check_named(struct device *device, const char *request);
/* Lets the stalled commands run. */
void fault_release(struct device *device);
/* Removes all faults, and lets the stalled commands run. */
void fault_clear(struct device *device);
void fault_dump(const struct device *device, json_object *to);
