/* SPDX-License-Identifier: MIT */
/* From the kernel's peer credentials to a user and a role. */
#include "daemon/rpc/peer.h"

#include "daemon/core/job.h"
#include "daemon/log.h"
#include "daemon/rpc/connection.h"
#include "daemon/settings.h"

#include <grp.h>
#include <sys/socket.h>
#include <unistd.h>

#define NO_GROUP ((gid_t)-1)

/* A peer whose login name is being looked up. */
struct newcomer {
    struct rd_job job;
    int socket;
    struct ucred credentials;
    enum rd_role role;
    bool is_capped;
    char *login;
};

static gid_t user_group = NO_GROUP, admin_group = NO_GROUP;

static gid_t find_group(const char *name)
{
    const struct group *group = getgrnam(name);
    guint64 gid;

    if (group)
        return group->gr_gid;
    if (g_ascii_string_to_unsigned(name, 10, 0, NO_GROUP - 1, &gid, NULL))
        return gid;
    rd_log(LOG_DEBUG, "There is no group %s, so nobody has its role.", name);
    return NO_GROUP;
}

void rd_peers_find_groups(void)
{
    user_group = find_group(rd_settings()->user_group);
    admin_group = find_group(rd_settings()->admin_group);
}

static enum rd_role role_of_group(gid_t gid)
{
    return gid == admin_group ? RD_ADMIN : gid == user_group ? RD_USER : RD_OBSERVER;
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

static void look_up(struct rd_job *job)
{
    struct newcomer *newcomer = (struct newcomer *)job;

    newcomer->login = rd_login_of(newcomer->credentials.uid);
}

static void welcome(struct rd_job *job)
{
    g_autofree struct newcomer *newcomer = (struct newcomer *)job;
    g_autofree char *login = newcomer->login;
    struct rd_user *user = rd_user_add(newcomer->credentials.uid, newcomer->is_capped, login);

    rd_connection_open(newcomer->socket, user, newcomer->role, newcomer->credentials.pid);
}

void rd_peer_admit(int socket, bool is_capped)
{
    struct newcomer *newcomer = g_new0(struct newcomer, 1);
    socklen_t size = sizeof(newcomer->credentials);

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &newcomer->credentials, &size) < 0) {
        close(socket);
        return g_free(newcomer);
    }
    newcomer->job = (struct rd_job){.run = look_up, .done = welcome};
    newcomer->socket = socket;
    newcomer->role = role_of(socket, &newcomer->credentials);
    newcomer->is_capped = is_capped && newcomer->role == RD_ADMIN;
    if (newcomer->is_capped)
        newcomer->role = RD_USER;
    if (rd_user_find(newcomer->credentials.uid, newcomer->is_capped))
        welcome(&newcomer->job);
    else
        rd_job_start(&newcomer->job);
}
