/* SPDX-License-Identifier: MIT */
/* Sessions, their default contexts, and checks of their roles. */
#include "daemon/core/session.h"

#include "daemon/base/settings.h"
#include "daemon/base/thread.h"
#include "daemon/core/context.h"
#include "daemon/core/object.h"
#include "daemon/core/subscription.h"
#include "daemon/core/teardown.h"

struct rd_session *rd_session_new(struct rd_user *user, enum rd_role role, pid_t pid)
{
    struct rd_session *session = g_rc_box_new0(struct rd_session);

    session->user = user;
    session->role = role;
    session->pid = pid;
    user->is_exempt = role == RD_ADMIN;
    return session;
}

struct rd_session *rd_session_ref(struct rd_session *session)
{
    return g_rc_box_acquire(session);
}

static void clear(void *session)
{
    g_clear_pointer(&((struct rd_session *)session)->groups, g_array_unref);
}

void rd_session_unref(struct rd_session *session)
{
    g_rc_box_release_full(session, clear);
}

void rd_session_hold(struct rd_session *session, struct rd_object *context)
{
    if (g_slist_find(session->held_contexts, context))
        return;
    session->held_contexts = g_slist_prepend(session->held_contexts, rd_object_ref(context));
    context->context->holders++;
}

static void let_go(void *data)
{
    struct rd_object *context = data;

    context->context->holders--;
    rd_teardown_if_idle(context->context);
    rd_object_unref(context);
}

void rd_session_close(struct rd_session *session)
{
    rd_assert_on_loop();
    rd_subscription_end(session);
    rd_teardown_session(session);
    g_slist_free_full(g_steal_pointer(&session->held_contexts), let_go);
    rd_session_unref(session);
}

int rd_session_require(const struct rd_session *session, enum rd_role role, const char *what,
                       struct rd_error *error)
{
    const struct rd_settings *settings = rd_settings();

    if (session->role >= role)
        return 0;
    rd_fail(error, EPERM, "%s needs the %s role, and %s has the %s role here.", what,
            rd_role_name(role), session->user->name, rd_role_name(session->role));
    if (session->user->is_capped)
        return rd_error_hint(error, "The capped socket gives no more than the user role.");
    return rd_error_hint(error, "Members of the group %s have that role.",
                         role == RD_ADMIN ? settings->admin_group : settings->user_group);
}

bool rd_session_sees(const struct rd_session *session, const struct rd_user *owner)
{
    return session->role == RD_ADMIN || (session->role == RD_USER && session->user == owner);
}
