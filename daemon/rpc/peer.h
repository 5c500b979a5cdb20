/* SPDX-License-Identifier: MIT */
/* Who is at the other end of a socket, and what role that gives them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Takes over an accepted socket and opens its connection. `is_capped` makes an admin a user. */
void rd_peer_admit(int socket, bool is_capped);

/* The gid_t of every group that the peer was in when it connected. The caller unrefs them. */
GArray *rd_peer_groups(int socket);
