/* SPDX-License-Identifier: MIT */
/* The daemon's own context on each device: opening it, keeping the inventory fresh, closing it. */
#pragma once

#include "daemon/device/device.h"

/*
 * Opens the device unless it is ignored or released, and tries again with back-off for as long as
 * that fails.
 */
void rd_own_context_start(struct rd_device *device);

/* Reads its identity again under the present settings, and opens it if nothing is against that. */
void rd_own_context_identify(struct rd_device *device);

/* The device is gone for good: its objects are lost, and every context on it gets closed. */
void rd_own_context_retire(struct rd_device *device);

/* Reads the ports again, soon. */
void rd_own_context_refresh(struct rd_device *device);

/* Records a port's new state at once, so that no query shows the old one after the event. */
void rd_own_context_note_state(struct rd_device *device, uint32_t port, enum ibv_port_state state);

/* Refreshes, and then raises gid_change with what changed. */
void rd_own_context_note_gid_change(struct rd_device *device, uint32_t port);

/* One of its network interfaces has changed. If it is being opened, it is read again after that. */
void rd_own_context_note_link_change(struct rd_device *device);

/* Refreshes if a query has found this port changed. Some changes raise no event. */
void rd_own_context_note_port(struct rd_device *device, const struct rd_port *port);
