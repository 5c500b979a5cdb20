/* SPDX-License-Identifier: MIT */
/* The library's calls to the daemon. */
#include "client/verbs/calls.h"

#include <errno.h>
#include <stdio.h>

#define TELL(error, ...) \
    ((error) ? (void)snprintf((error)->message, sizeof((error)->message), __VA_ARGS__) : (void)0)

int explain_failure(struct rdmad_attach_error *error, int r, const char *doing, const char *hint)
{
    TELL(error, "%s failed: %s.%s%s", doing, rdmad_strerror(r, NULL), hint ? " " : "",
         hint ? hint : "");
    return r;
}

bool add_param(struct json_object *params, const char *name, struct json_object *value)
{
    if (params && value && json_object_object_add(params, name, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

int call_daemon(struct rdmad *client, const char *method, struct json_object *params,
                struct rdmad_reply **reply, struct rdmad_attach_error *error)
{
    struct rdmad *own = NULL;

    if (!params)
        return explain_failure(error, -ENOMEM, "Calling the daemon", NULL);

    int r = client ? 0 : rdmad_connect(NULL, &own);

    if (r < 0) {
        json_object_put(params);
        TELL(error, "Cannot reach rdmad at %s: %s.", rdmad_default_socket(),
             rdmad_strerror(r, NULL));
        return r;
    }
    if (own && json_object_object_get(params, "wait"))
        rdmad_set_timeout(own, -1);
    r = rdmad_call(client ? client : own, method, params, reply);
    rdmad_close(own);
    if (r < 0 && !*reply)
        return explain_failure(error, r, "Calling the daemon", NULL);
    TELL(error, "%s", r < 0 ? rdmad_strerror(r, *reply) : "");
    return r;
}
