/* SPDX-License-Identifier: MIT */
/* What an Ethernet driver says about pause frames. The counters' names are mlx5's. */
#pragma once

#include "client/rdmactl/doctor/facts.h"

struct pause_counts {
    int64_t time; /* monotonic microseconds; 0 if the counters were not read */
    uint64_t storms;
    /* For each priority and then the whole link: as the switch asked, and as the card did. */
    uint64_t paused_us[PRIORITY_COUNT + 1][2];
    uint64_t link_downs;
    bool has_link_downs;
};

bool ethtool_has_global_pause(const char *netdev);

/* Leaves the zeroed `counts` as they are if the driver has no counters. */
void ethtool_read_counts(const char *netdev, struct pause_counts *counts);

/* Takes in one of the driver's counters, if it is of interest. */
void note_counter(struct pause_counts *counts, const char *name, uint64_t value);

void note_pauses(const struct pause_counts *before, const struct pause_counts *after,
                 struct link_qos *link);
