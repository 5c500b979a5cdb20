/* SPDX-License-Identifier: MIT */
/* Remembers a subscription and the last event seen, so that it can be resumed. */
#include "client/lib/subscription.h"

void rdc_subscription_begin(struct rdc_subscription *subscription, struct json_object *params,
                            struct json_object *result)
{
    struct json_object *since = rdc_member(params, "since");
    int64_t newest = json_object_get_int64(rdc_member(result, "seq"));
    int64_t from = since ? json_object_get_int64(since) : newest;

    json_object_put(subscription->params);
    subscription->params = json_object_get(params);
    subscription->renumbered = from > newest;
    subscription->last_seq = from > newest ? newest : from;
}

void rdc_subscription_end(struct rdc_subscription *subscription)
{
    json_object_put(subscription->params);
    subscription->params = NULL;
}

void rdc_subscription_saw(struct rdc_subscription *subscription, struct json_object *event)
{
    int64_t seq = json_object_get_int64(rdc_member(event, "seq"));

    if (seq > subscription->last_seq)
        subscription->last_seq = seq;
}

struct json_object *rdc_subscription_renewal(const struct rdc_subscription *subscription,
                                             int64_t since)
{
    struct json_object *params = NULL;

    if (json_object_is_type(subscription->params, json_type_object))
        json_object_deep_copy(subscription->params, &params, NULL);
    else
        params = json_object_new_object();
    if (params && rdc_add(params, "since", json_object_new_int64(since)))
        return params;
    json_object_put(params);
    return NULL;
}
