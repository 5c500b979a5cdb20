/* SPDX-License-Identifier: MIT */
/* Descriptors that came from a client. They count against its user until they are closed. */
#pragma once

#include "daemon/base/quota.h"

struct rd_client_fds {
    GArray *fds; /* int */
    struct rd_charge charge;
};

struct rd_client_fds rd_client_fds_new(struct rd_user *user);
void rd_client_fds_add(struct rd_client_fds *set, const int *fds, size_t count);

/* Moves the first `count`, with their charge. */
void rd_client_fds_move(struct rd_client_fds *from, struct rd_client_fds *to, size_t count);

/* Closes them off the loop, since a close can block, and zeroes the set. It may be zeroed. */
void rd_client_fds_close(struct rd_client_fds *set);

/* Closes a client's socket, off the loop if input is left, since that may carry descriptors. */
void rd_client_socket_close(int socket);
