/* SPDX-License-Identifier: MIT */
/* libibverbs' list of devices. Making it reads every device, so the probes inherit one list. */
#pragma once

#include "common/host/facts.h"

struct verbs_list {
    struct ibv_device **devices; /* NULL if there is no list, and then the other two say why */
    enum rd_open_result failure;
    int error_number;
};

/* The deadline is in monotonic microseconds. */
void verbs_list_read(struct verbs_list *list, int64_t deadline);
void verbs_list_clear(struct verbs_list *list);
