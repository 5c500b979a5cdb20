/* SPDX-License-Identifier: MIT */
/* From the kernel's peer credentials to a user and a role. */
#include "daemon/rpc/peer.h"

#include "daemon/base/job.h"
#include "daemon/base/settings.h"
#include "daemon/rpc/connection.h"

#include <sys/socket.h>
#include <unistd.h>

struct peer {
    int socket;
    struct ucred credentials;
    enum rd_role role;
    bool is_capped;
};

/* The peers of one uid share a lookup of its login name, so a hung one costs only one thread. */
struct lookup {
    struct rd_job job;
    uid_t uid;
    char *login;
    GArray *peers;
};

static GSList *lookups;

static enum rd_role role_of_group(gid_t gid)
{
    const struct rd_role_groups *groups = rd_role_groups();

    return gid == groups->admin ? RD_ADMIN : gid == groups->user ? RD_USER : RD_OBSERVER;
}

GArray *rd_peer_groups(int socket)
{
    GArray *groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    struct ucred credentials;
    socklen_t size = 0;

    /* The first call only tells the size. */
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_array_set_size(groups, size / sizeof(gid_t));
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups->data, &size) < 0)
        g_array_set_size(groups, 0);
    size = sizeof(credentials);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0)
        g_array_append_val(groups, credentials.gid);
    return groups;
}

static enum rd_role role_of(int socket, const struct ucred *credentials)
{
    if (credentials->uid == 0 || credentials->uid == geteuid())
        return RD_ADMIN;

    g_autoptr(GArray) groups = rd_peer_groups(socket);
    enum rd_role role = RD_OBSERVER;

    for (guint i = 0; i < groups->len; i++)
        role = MAX(role, role_of_group(g_array_index(groups, gid_t, i)));
    return role;
}

static void open_connection(const struct peer *peer, const char *login)
{
    struct rd_user *user = rd_user_add(peer->credentials.uid, peer->is_capped, login);

    rd_connection_open(peer->socket, user, peer->role, peer->credentials.pid);
}

static void look_up(struct rd_job *job)
{
    struct lookup *lookup = RD_CONTAINER(job, struct lookup, job);

    lookup->login = rd_login_of(lookup->uid);
}

static void on_looked_up(struct rd_job *job)
{
    g_autofree struct lookup *lookup = RD_CONTAINER(job, struct lookup, job);

    lookups = g_slist_remove(lookups, lookup);
    for (guint i = 0; i < lookup->peers->len; i++)
        open_connection(&g_array_index(lookup->peers, struct peer, i), lookup->login);
    g_array_unref(lookup->peers);
    g_free(lookup->login);
}

static struct lookup *lookup_of(uid_t uid)
{
    for (GSList *link = lookups; link; link = link->next) {
        if (((struct lookup *)link->data)->uid == uid)
            return link->data;
    }

    struct lookup *lookup = g_new(struct lookup, 1);

    *lookup = (struct lookup){.job = {.run = look_up, .done = on_looked_up},
                              .uid = uid,
                              .peers = g_array_new(FALSE, FALSE, sizeof(struct peer))};
    lookups = g_slist_prepend(lookups, lookup);
    rd_job_start(&lookup->job);
    return lookup;
}

static void await_login(const struct peer *peer)
{
    struct lookup *lookup = lookup_of(peer->credentials.uid);
    struct rd_error error = {0};

    if (peer->role == RD_ADMIN || lookup->peers->len < rd_settings()->limits.connections) {
        g_array_append_val(lookup->peers, *peer);
        return;
    }
    rd_fail(&error, EDQUOT,
            "As many connections of uid %u as its limit allows already wait for the name service.",
            lookup->uid);
    rd_error_limit(&error, "connections");
    rd_connection_refuse(peer->socket, &error);
    rd_error_clear(&error);
}

void rd_peer_admit(int socket, bool is_capped)
{
    struct peer peer = {.socket = socket};
    socklen_t size = sizeof(peer.credentials);

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer.credentials, &size) < 0) {
        close(socket);
        return;
    }
    peer.role = role_of(socket, &peer.credentials);
    peer.is_capped = is_capped && peer.role == RD_ADMIN;
    if (peer.is_capped)
        peer.role = RD_USER;
    if (rd_user_find(peer.credentials.uid, peer.is_capped))
        open_connection(&peer, NULL);
    else
        await_login(&peer);
}
