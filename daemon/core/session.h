/* SPDX-License-Identifier: MIT */
/* A session: who is asking, and what lives only as long as their connection. */
#pragma once

#include "daemon/base/quota.h"

struct rd_session {
    struct rd_user *user;
    enum rd_role role;
    pid_t pid;
    int socket; /* its connection's, which is open while a request awaits its answer */
    bool applies_set;
    GArray *groups; /* gid_t, as the kernel recorded them when it connected; may be NULL */

    GQueue objects;        /* those that do not persist, oldest first */
    GSList *held_contexts; /* the default contexts it has used, each with a reference */

    struct rd_subscription *subscription;
    /* Called when the subscription has something to send. It must not call back into the core. */
    void (*on_event)(void *data);
    void *data;
};

struct rd_session *rd_session_new(struct rd_user *user, enum rd_role role, pid_t pid);
struct rd_session *rd_session_ref(struct rd_session *session);
void rd_session_unref(struct rd_session *session);

/* Has its objects destroyed, and drops the caller's reference. No request may await its answer. */
void rd_session_close(struct rd_session *session);

/* Keeps a default context open for as long as the session lasts. */
void rd_session_hold(struct rd_session *session, struct rd_object *context);

/* Fails with EPERM unless the session has at least this role. `what` starts the sentence. */
int rd_session_require(const struct rd_session *session, enum rd_role role, const char *what,
                       struct rd_error *error);

/* Whether the session may see and touch what belongs to `owner`. */
bool rd_session_sees(const struct rd_session *session, const struct rd_user *owner);
