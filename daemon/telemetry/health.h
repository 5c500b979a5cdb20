/* SPDX-License-Identifier: MIT */
/* Turning events and samples into each port's history, and judging it. */
#pragma once

#include "common/host/sample.h"
#include "daemon/core/event.h"
#include "daemon/telemetry/history.h"
#include "daemon/telemetry/netdev.h"

extern const struct rd_event_type rd_port_flapping_event, rd_port_degraded_event;

/* How many of its ports have a history. Of a representor's hundreds, only the first has. */
uint32_t rd_health_port_count(const struct rd_device *device);

void rd_health_note_arrival(const struct rd_device *device);
void rd_health_note_departure(const struct rd_device *device);
void rd_health_note_rename(const struct rd_device *device);
void rd_health_note_event(const struct rd_device *device, uint32_t port, bool is_up);
void rd_health_note_sample(const struct rd_device *device, uint32_t port,
                           const struct rd_sample *sample, const struct rd_netdev_sample *netdev);

/* Its downs within the flap window. */
uint64_t rd_health_recent_downs(const struct rd_history *history);

bool rd_health_is_up(const struct rd_history *history);
bool rd_health_is_flapping(const struct rd_history *history);
bool rd_health_is_degraded(const struct rd_history *history);

/* Whether it has ever been up, or the settings expect it; call rd_findings_update() first. */
bool rd_health_is_expected_up(const struct rd_history *history);

/*
 * rd_history: those of the watched devices and of `also`, which may be NULL, those of the cards
 * that are missing, and a blank one for each port that the settings name and that has never been
 * seen. The caller unrefs the array before the loop goes on.
 */
GPtrArray *rd_health_ports(const struct rd_device *also);

/* By name, PCI address or GUID, and while the device is there by netdev. */
bool rd_health_is_of_device(const struct rd_history *history, const char *device);
