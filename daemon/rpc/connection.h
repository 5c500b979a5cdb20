/* SPDX-License-Identifier: MIT */
/* A client's connection: when to read, to serve, to relay events, to write and to close. */
#pragma once

#include "daemon/base/user.h"

/* Takes over the socket. Over the user's connection limit, it sends an error and closes it. */
void rd_connection_open(int socket, struct rd_user *user, enum rd_role role, pid_t pid);

/* Sends the error in place of any reply, and closes the socket. */
void rd_connection_refuse(int socket, const struct rd_error *error);

/* From now on each connection closes as soon as what it has received is answered. */
void rd_connections_stop(void);

size_t rd_connection_count(void);
