/* SPDX-License-Identifier: MIT */
/* What a connection is subscribed to and how far it has read, for renewal after a reconnect. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/lib/reply.h"

struct rdc_subscription {
    struct json_object *params; /* of the last event.subscribe that succeeded, or NULL */
    int64_t last_seq;
    bool renumbered; /* the daemon has restarted its sequence numbers */
};

/* Records an event.subscribe that succeeded. params is borrowed. */
void rdc_subscription_begin(struct rdc_subscription *subscription, struct json_object *params,
                            struct json_object *result);

void rdc_subscription_end(struct rdc_subscription *subscription);

void rdc_subscription_saw(struct rdc_subscription *subscription, struct json_object *event);

/* New parameters that ask for the same events after since; NULL without memory. */
struct json_object *rdc_subscription_renewal(const struct rdc_subscription *subscription,
                                             int64_t since);
