/* SPDX-License-Identifier: MIT */
/* Collects the facts of this host under one time limit. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

#define DEFAULT_TIMEOUT_SECONDS 10.0

struct gathering {
    double timeout_seconds, watch_seconds;
    const char *socket; /* the daemon's. With NULL only sysfs is read, and no device is opened. */
};

/* `facts` has its settings and what is wanted. Returns a negative errno if a fork fails. */
int gather_facts(const struct gathering *gathering, struct facts *facts);
