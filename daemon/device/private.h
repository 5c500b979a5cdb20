/* SPDX-License-Identifier: MIT */
/* What only this folder needs of a device. */
#pragma once

#include "daemon/device/device.h"

struct rd_device_private {
    void *provider_data;
    void *listing;    /* a reference that keeps rd_device.verbs valid */
    ino_t sysfs_node; /* when it was first listed */

    struct rd_host_device *identity; /* never NULL */
    struct rd_host_device *facts;    /* NULL until it has been polled */

    bool has_warned_of_users; /* that keep it open although it is ignored */

    /* If an admin has released it: the appearance that was open until then, with a reference. */
    struct rd_device *released;

    pthread_mutex_t ports_lock; /* guards rd_device.ports and the next member, which workers read */
    bool ports_are_stale;

    /* Opening it and reading its ports again. */
    struct event *retry_timer;
    unsigned int failed_opens;
    bool is_wanted_open; /* it is open, or opening it is under way or will be tried again */
    bool is_refreshing;
    unsigned int refreshes_due; /* reads of the ports that have yet to start */
    GArray *gid_event_ports;    /* uint32_t: ports whose GID events await a refresh */
    GArray *departed_gids;      /* rd_gid_entry */
};

/* The inode of its sysfs folder, which changes when a device comes back; 0 if it has gone. */
ino_t rd_sysfs_node(const struct ibv_device *verbs);

/* Takes over a list from ibv_get_device_list(), and returns a reference to it. */
void *rd_listing_new(struct ibv_device **list);
void rd_listing_unref(void *listing);
