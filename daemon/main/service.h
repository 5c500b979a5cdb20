/* SPDX-License-Identifier: MIT */
/* The daemon's side of systemd. Without systemd, these do nothing. */
#pragma once

/* Hands the sockets that systemd passed to the listeners, and the rest to the descriptor store. */
void rd_service_adopt_sockets(void);

/* Reports readiness, and from then on feeds the watchdog. */
void rd_service_ready(void);

void rd_service_reloading(void);
void rd_service_stopping(void);

/* Sends the status line, if it has changed. */
void rd_service_update_status(void);
