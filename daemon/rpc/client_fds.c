/* SPDX-License-Identifier: MIT */
/* Descriptors that came from a client. */
#include "daemon/rpc/client_fds.h"

#include "daemon/base/job.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct closing {
    struct rd_job job;
    struct rd_client_fds set;
};

struct rd_client_fds rd_client_fds_new(struct rd_user *user)
{
    return (struct rd_client_fds){g_array_new(FALSE, FALSE, sizeof(int)),
                                  rd_charge_for(user, RD_DESCRIPTORS)};
}

void rd_client_fds_add(struct rd_client_fds *set, const int *fds, size_t count)
{
    g_array_append_vals(set->fds, fds, count);
    rd_charge_force(&set->charge, set->fds->len);
}

void rd_client_fds_move(struct rd_client_fds *from, struct rd_client_fds *to, size_t count)
{
    if (count == 0)
        return;
    rd_client_fds_add(to, (const int *)from->fds->data, count);
    g_array_remove_range(from->fds, 0, count);
    rd_charge_force(&from->charge, from->fds->len);
}

static void close_all(struct rd_job *job)
{
    const GArray *fds = RD_CONTAINER(job, struct closing, job)->set.fds;

    for (guint i = 0; i < fds->len; i++)
        close(g_array_index(fds, int, i));
}

static void on_closed(struct rd_job *job)
{
    g_autofree struct closing *closing = RD_CONTAINER(job, struct closing, job);

    rd_charge_release(&closing->set.charge);
    g_array_unref(closing->set.fds);
}

void rd_client_fds_close(struct rd_client_fds *set)
{
    if (set->fds && set->fds->len > 0) {
        struct closing *closing = g_new(struct closing, 1);

        *closing = (struct closing){{.run = close_all, .done = on_closed}, *set};
        rd_job_start(&closing->job);
    } else if (set->fds) {
        g_array_unref(set->fds);
    }
    *set = (struct rd_client_fds){0};
}

struct socket_closing {
    struct rd_job job;
    int socket;
};

/* Closing with input unread would give the client a reset in place of what was sent last. */
static void drain_and_close(struct rd_job *job)
{
    int socket = RD_CONTAINER(job, struct socket_closing, job)->socket;
    char unread[4096];

    while (recv(socket, unread, sizeof(unread), 0) > 0)
        continue;
    explicit_bzero(unread, sizeof(unread));
    close(socket);
}

static void on_socket_closed(struct rd_job *job)
{
    g_free(RD_CONTAINER(job, struct socket_closing, job));
}

void rd_client_socket_close(int socket)
{
    int unread = 0;

    shutdown(socket, SHUT_RD);
    if (ioctl(socket, FIONREAD, &unread) == 0 && unread == 0) {
        close(socket);
        return;
    }

    struct socket_closing *closing = g_new(struct socket_closing, 1);

    *closing = (struct socket_closing){{.run = drain_and_close, .done = on_socket_closed}, socket};
    rd_job_start(&closing->job);
}
