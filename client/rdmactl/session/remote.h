/* SPDX-License-Identifier: MIT */
/* -H HOST: a stream to another host's daemon, through ssh and the "rdmactl bridge" there. */
#pragma once

#include "client/rdmactl/session/session.h"

/* Whether text is [USER@]HOST[:PORT]. */
bool remote_is_host(const char *text);

/*
 * Starts ssh and returns the socket to it, or says why not and returns -1. Ends the session's
 * earlier ssh, if any.
 */
int remote_open(struct session *session);
void remote_close(struct session *session);

/* Says why the first call through ssh failed with this errno. Returns an exit status. */
int remote_explain(struct session *session, int error);

/* Has the host's own rdmactl run a command, with the words after it. Returns an exit status. */
int remote_run(struct session *session, const char *command, char **words);
