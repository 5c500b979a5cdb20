/* SPDX-License-Identifier: MIT */
/* `inject event`: asynchronous events on demand. They are reports only, and change no state. */

#include "emulator/cli/cli.h"
#include "emulator/core/object.h"

enum {
    MAX_COUNT = 1000000,
};

static const struct event_type {
    const char *name;
    enum ibv_event_type type;
    const char *object; /* the type of object that it is about, if any */
} event_types[] = {
    {"cq_err", IBV_EVENT_CQ_ERR, "cq"},
    {"qp_fatal", IBV_EVENT_QP_FATAL, "qp"},
    {"qp_req_err", IBV_EVENT_QP_REQ_ERR, "qp"},
    {"qp_access_err", IBV_EVENT_QP_ACCESS_ERR, "qp"},
    {"comm_est", IBV_EVENT_COMM_EST, "qp"},
    {"sq_drained", IBV_EVENT_SQ_DRAINED, "qp"},
    {"path_mig", IBV_EVENT_PATH_MIG, "qp"},
    {"path_mig_err", IBV_EVENT_PATH_MIG_ERR, "qp"},
    {"qp_last_wqe_reached", IBV_EVENT_QP_LAST_WQE_REACHED, "qp"},
    {"srq_err", IBV_EVENT_SRQ_ERR, "srq"},
    {"srq_limit_reached", IBV_EVENT_SRQ_LIMIT_REACHED, "srq"},
    {"wq_fatal", IBV_EVENT_WQ_FATAL, "wq"},
    {"device_fatal", IBV_EVENT_DEVICE_FATAL, NULL},
    {"port_active", IBV_EVENT_PORT_ACTIVE, NULL},
    {"port_err", IBV_EVENT_PORT_ERR, NULL},
    {"lid_change", IBV_EVENT_LID_CHANGE, NULL},
    {"pkey_change", IBV_EVENT_PKEY_CHANGE, NULL},
    {"sm_change", IBV_EVENT_SM_CHANGE, NULL},
    {"client_reregister", IBV_EVENT_CLIENT_REREGISTER, NULL},
    {"gid_change", IBV_EVENT_GID_CHANGE, NULL},
};

struct burst {
    const struct event_type *type;
    struct object *object;
    uint64_t count;
};

static const struct event_type *find_type(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(event_types); i++) {
        if (g_strcmp0(name, event_types[i].name) == 0)
            return &event_types[i];
        g_string_append_printf(known, " %s", event_types[i].name);
    }
    refuse(error, "there is no event '%s'; these exist:%s", name ? name : "", known->str);
    return NULL;
}

static bool parse_detail(struct device *device, const char *detail, struct burst *burst,
                         GError **error)
{
    g_auto(GStrv) pair = g_strsplit(detail, "=", 2);
    uint64_t number;

    if (g_strv_length(pair) == 2 && g_str_equal(pair[0], "count"))
        return parse_number("count", pair[1], MAX_COUNT, &burst->count, error);
    if (g_strv_length(pair) != 2 || g_strcmp0(pair[0], burst->type->object) != 0)
        return wrong_usage(error, "%s does not take '%s'", burst->type->name, detail);
    if (!parse_number(pair[0], pair[1], UINT32_MAX, &number, error))
        return false;
    /* WQs are numbered among the QPs. */
    burst->object = object_in_space(device, g_str_equal(pair[0], "wq") ? "qp" : pair[0], number);
    if (!burst->object || !g_str_equal(burst->object->type->name, pair[0]))
        return refuse(error, "%s has no %s %s", device->name, pair[0], pair[1]);
    return true;
}

static bool parse_burst(struct device *device, const char *word, struct burst *burst,
                        GError **error)
{
    g_auto(GStrv) parts = g_strsplit(word, ",", 0);

    *burst = (struct burst){.type = find_type(parts[0], error), .count = 1};
    if (!burst->type)
        return false;
    for (char **detail = parts + 1; *detail; detail++)
        if (!parse_detail(device, *detail, burst, error))
            return false;
    if (burst->type->object && !burst->object)
        return wrong_usage(error, "say which object: %s,%s=NUMBER", parts[0], burst->type->object);
    return true;
}

bool inject_events(struct device *device, char **words, GError **error)
{
    unsigned count = g_strv_length(words);
    g_autofree struct burst *bursts = g_new(struct burst, count);

    for (unsigned i = 0; i < count; i++)
        if (!parse_burst(device, words[i], &bursts[i], error))
            return false;
    for (const struct burst *burst = bursts; burst < bursts + count; burst++) {
        for (uint64_t i = 0; i < burst->count; i++) {
            if (burst->object)
                event_source_raise(&burst->object->async, burst->type->type);
            else
                device_raise(device, burst->type->type);
        }
    }
    return true;
}
