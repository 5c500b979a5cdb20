/* SPDX-License-Identifier: MIT */
/* What is remembered of each port, and its record in the state directory. */
#pragma once

#include "daemon/core/affected_process.h"
#include "daemon/device/device.h"

enum rd_down_source {
    RD_DOWN_BY_EVENT,
    RD_DOWN_BY_POLL,
    RD_DOWN_BY_COUNTER,
    RD_DOWN_WITH_DEVICE,
};

extern const struct rd_name rd_down_sources[];

/* These tables are the format of the record. Times are microseconds since the epoch. */
#define RD_AFFECTED_ID(X) \
    X(STRING, id, "The object", .required = true) \
    X(U32, uid, "Its owner", .always = true) \
    X(BOOL, capped, "Whether that was an admin on the capped socket")
RD_PARAMS(rd_affected_id, RD_AFFECTED_ID);

#define RD_DOWN(X) \
    X(COUNT, time, "When it was noticed", .required = true) \
    X(COUNT, after, "The earliest that it can have been, if it was noticed late") \
    X(COUNT, end, "When the port came back, if that was seen") \
    X(BOOL, ongoing, "Whether the port is still down") \
    X(COUNT, count, "How many downs it stands for; 0 until it is confirmed", .required = true) \
    X(ENUM(rd_down_sources), source, "How it was noticed", .required = true) \
    X(U32, rate_mbps, "The rate that the link came back with") \
    X(U32, lanes, "The width that it came back with") \
    X(U32, affected_count, "How many objects it affected", .key = "victim_count", .always = true) \
    X(LIST(STRUCT(rd_affected_id)), affected, "The first of them", .key = "victims", \
      .always = true) \
    X(INLINE(rd_affected_processes), processes, "")
RD_PARAMS(rd_down, RD_DOWN);

#define RD_DOWN_COUNTER(X) \
    X(U64, value, "Its last reading") \
    X(U64, pending, "Downs in the history that it has yet to count", .key = "owed", .always = true)
RD_PARAMS(rd_down_counter, RD_DOWN_COUNTER);

#define RD_PORT_PAST(X) \
    X(STRING, name, "The device's latest name", .required = true) \
    X(GUID, node_guid, "Its GUID", .required = true) \
    X(STRING, pci_address, "Its PCI address") \
    X(ENUM(rd_device_roles), role, "Its role, unless it is a card") \
    X(U32, port, "The port", .required = true) \
    X(COUNT, since, "When the history began", .required = true) \
    X(COUNT, last_seen, "When the port was last read", .required = true) \
    X(BOOL, is_up, "Whether it was active then", .always = true) \
    X(BOOL, was_up, "Whether it has ever been active", .always = true) \
    X(U32, rate_mbps, "Its rate when last active", .always = true) \
    X(U32, lanes, "Its width when last active", .always = true) \
    X(U32, best_rate_mbps, "The highest rate that it has had", .always = true) \
    X(U32, best_lanes, "The greatest width that it has had", .always = true) \
    X(COUNT, down_count, "All its downs", .always = true) \
    X(COUNT, last_flapping, "When it last went down while flapping") \
    X(STRING, counter_scope, "The boot and the interface that the next two were read in") \
    X(STRUCT(rd_down_counter), link_downed, "The port's own count of downs", .always = true) \
    X(STRUCT(rd_down_counter), carrier_down_count, \
      "That of its interface, or of the physical link", .always = true) \
    X(LIST(STRUCT(rd_down)), downs, "The latest downs, oldest first", .always = true)
RD_PARAMS(rd_port_past, RD_PORT_PAST);

struct rd_history {
    struct rd_port_past past;
    const struct rd_device *device; /* NULL while it is missing */
    uint32_t state;                 /* as last seen; 0 until this run has seen it */
    int64_t last_event;             /* monotonic, as is the next */
    int64_t last_down;
    bool counts_physical_downs; /* as in its last rd_netdev_sample */
    bool is_in_expectation;     /* an entry of `expect` counts it or blames it, as last judged */
};

/* rd_history, by the name of the device and then by port. */
const GPtrArray *rd_histories(void);

/* NULL unless the device is in use and has that port. */
struct rd_history *rd_history_find(const struct rd_device *device, uint32_t port);

/* Finds the history that this port had before, or creates one. */
struct rd_history *rd_history_claim(const struct rd_device *device, uint32_t port);

/* Starts it afresh or, if its device is missing, frees it. */
void rd_history_forget(struct rd_history *history);

/* Adds a zeroed entry at the end, which may push out the oldest. */
struct rd_down *rd_history_add_down(struct rd_history *history);
void rd_history_remove_down(struct rd_history *history, struct rd_down *down);

void rd_histories_load(void);

/* Writes the record on a worker, and retries. Changes that come meanwhile share the next write. */
void rd_histories_save(void);
