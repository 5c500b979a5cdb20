/* SPDX-License-Identifier: MIT */
/* What fills in the facts beyond the host model. All but read_system() can block. */
#pragma once

#include "client/rdmactl/doctor/facts.h"
#include "client/rdmactl/doctor/verbs_list.h"

void read_system(struct system_facts *system);
void read_daemon(const char *socket, struct daemon_facts *daemon);

/* A device that has been read to its full depth, and where its reading goes. */
struct attempt {
    struct rd_host_device *device;
    struct device_reading *reading; /* has the node already */
};

/* Opens the devices as a job would, and reads their counters twice, with the watch between. */
void try_devices(const struct verbs_list *list, const struct attempt *attempts, size_t count,
                 double watch_seconds, bool asks_dmabuf);
