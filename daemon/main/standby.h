/* SPDX-License-Identifier: MIT */
/*
 * What a daemon under systemd does when its settings have a fault.
 *
 * If it only failed, clients would wait on systemd's sockets for ever, and if the unit stayed
 * failed, systemd would drop the regions. So it stays up, serves nothing, and tells each client the
 * fault.
 */
#pragma once

#include "protocol/error.h"

/* Whether systemd has passed sockets or stored descriptors. */
bool rd_standby_is_needed(void);

/* Takes over `fault`. False the first time: the daemon then fails, so that the admin notices. */
bool rd_standby_start(struct rd_error *fault);

/* Whether the settings have been mended. The daemon then exits, and systemd starts it afresh. */
bool rd_standby_is_over(void);

/* After the settings have loaded: the next fault counts as a first one again. */
void rd_standby_reset(void);
