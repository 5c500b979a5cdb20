/* SPDX-License-Identifier: MIT */
/*
 * The service manager's descriptor store, which keeps files open across a restart.
 *
 * systemd drops what does not fit without a word, so the count is kept here. Any thread may call
 * these once the inherited descriptors are in. Without a store, they succeed and do nothing.
 */
#pragma once

#include "protocol/error.h"

/* At start: takes over a passed descriptor if its name shows that it came from the store. */
bool rd_fd_store_inherit(const char *passed_name, int fd);

/* At start, on the loop: finds out whether there is a store, and how large it is. */
void rd_fd_store_open(void);

bool rd_fd_store_is_open(void);

/* Fails with ENOSPC unless that many more descriptors fit now. */
int rd_fd_store_check_room(size_t count, struct rd_error *error);

/* The descriptors remain the caller's. The name must be new, and printable ASCII with no colon. */
int rd_fd_store_put(const char *name, const int *fds, size_t count, struct rd_error *error);

/* Waits, briefly, until the manager has read all that was sent. */
void rd_fd_store_flush(void);

/* The names in the store that start like this. The caller unrefs the array. */
GPtrArray *rd_fd_store_list(const char *prefix);

/* One inherited descriptor of that name, for the caller to close, or -1. The store keeps a copy. */
int rd_fd_store_take(const char *name);

/* Also closes those of that name that were inherited and not taken. An unknown name is ignored. */
void rd_fd_store_remove(const char *name);
