/* SPDX-License-Identifier: MIT */
/*
 * The descriptor store, which keeps files open across a restart, by name.
 *
 * Any thread may call these once it is open. Without a store, they succeed and do nothing.
 */
#pragma once

#include "protocol/error.h"

struct rd_pool;

/* At start: takes over a passed descriptor if its label shows that it came from the store. */
bool rd_fd_store_inherit(const char *label, int fd);

/*
 * At start, after that: finds out whether there is a store, and names what was inherited. With the
 * path of a keeper's socket, that holds the store in place of systemd.
 */
int rd_fd_store_open(const char *keeper, struct rd_error *error);

bool rd_fd_store_is_open(void);

/* On the loop: the pool against which users are charged for their stored descriptors. */
struct rd_pool *rd_fd_store_pool(void);

/* Fails with ENOSPC unless that many more descriptors fit now. */
int rd_fd_store_check_room(size_t count, struct rd_error *error);

/*
 * Waits for the holder, so it is for workers. The descriptors remain the caller's, and the name
 * must be new. It succeeds even if the holder drops them: rd_fd_store_is_confirmed() tells.
 */
int rd_fd_store_put(const char *name, const int *fds, size_t count, struct rd_error *error);

/* The same, but if the holder loses the descriptors, later runs still list the name. */
int rd_fd_store_put_tracked(const char *name, const int *fds, size_t count, struct rd_error *error);

/* Whether the holder is known to have the descriptors of every name that starts like this. */
bool rd_fd_store_is_confirmed(const char *prefix);

/* Waits, briefly, until the holder has read all that was sent. */
void rd_fd_store_flush(void);

/* The names in the store that start like this, sorted. The caller unrefs the array. */
GPtrArray *rd_fd_store_list(const char *prefix);

/* One inherited descriptor of that name, for the caller to close, or -1. The store keeps a copy. */
int rd_fd_store_take(const char *name);

/* Also closes those of that name that were inherited and not taken. An unknown name is ignored. */
void rd_fd_store_remove(const char *name);
