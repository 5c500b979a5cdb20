/* SPDX-License-Identifier: MIT */
/* The daemon's settings file. */
#pragma once

#include "common/host/expect.h"
#include "protocol/error.h"
#include "protocol/reader.h"

#include <sys/types.h>
#include <syslog.h>

#define RD_KIB UINT64_C(1024)
#define RD_MIB (1024 * RD_KIB)
#define RD_GIB (1024 * RD_MIB)

extern const struct rd_name rd_log_levels[];

#define RD_LIMITS(X) \
    X(SIZE, message_bytes, "Length of one message", .initial = 16 * RD_MIB, .min = RD_KIB, \
      .max = RD_GIB) \
    X(U32, message_depth, "Levels of nesting in one message", .initial = 32, .min = 4, \
      .max = RD_READER_MAX_DEPTH) \
    X(SIZE, message_memory, "Memory for one user's parsed messages, and as much for replies", \
      .initial = 256 * RD_MIB, .min = 64 * RD_KIB) \
    X(SIZE, output_bytes, "Unread replies at which a connection's requests start to wait", \
      .initial = 4 * RD_MIB, .min = RD_KIB) \
    X(U32, connections, "Connections of one user", .initial = 256) \
    X(SIZE, input_bytes, "Unfinished messages of one user", .initial = 64 * RD_MIB) \
    X(U32, objects, "Objects of one user", .initial = 65536) \
    X(U32, descriptors, "Descriptors that the daemon holds for one user", .initial = 1024) \
    X(SIZE, pinned_bytes, "Registered memory and queues of one user", .initial = 4 * RD_GIB) \
    X(SIZE, device_memory, "One user's part of each device's memory; by default a quarter", \
      .min = 1) \
    X(U32, total_connections, "Connections of all users; by default 16 times one user's", \
      .min = 1) \
    X(SIZE, total_message_memory, \
      "Memory for all users' messages and replies; by default a third more than one user's", \
      .min = 1)
RD_PARAMS(rd_limits, RD_LIMITS);

#define RD_EXPECTED_PORT(X) \
    X(STRING, device, "Device, by name, PCI address, GUID or netdev", .required = true, .min = 1) \
    X(U32, port, "Port", .initial = 1, .min = 1)
RD_PARAMS(rd_expected_port, RD_EXPECTED_PORT);

/* Entries in each port's history. */
#define RD_DOWNS_KEPT 100

#define RD_HEALTH_SETTINGS(X) \
    X(U32, flap_count, "Downs within the window that count as flapping", .initial = 3, .min = 1, \
      .max = RD_DOWNS_KEPT) \
    X(U32, flap_window_seconds, "The window", .initial = 600, .min = 1) \
    X(U32, poll_interval_ms, "Time between readings of the ports", .initial = 10000, .min = 10) \
    X(U32, read_timeout_ms, "Time that reading one device may take", .initial = 5000, .min = 10) \
    X(LIST(STRUCT(rd_expected_port)), expected_up, "Ports that must be up, even if they never were")
RD_PARAMS(rd_health_settings, RD_HEALTH_SETTINGS);

#define RD_PROCESS_SETTINGS(X) \
    X(BOOL, watch, "Look at every process's QPs regularly, even while nobody subscribes") \
    X(U32, watch_interval_ms, "Time between those looks", .initial = 2000, .min = 10) \
    X(U32, event_delay_ms, "Time that a fault's event may wait for the list of processes", \
      .initial = 500) \
    X(BOOL, metrics, "Give metrics by workload, which anybody may read") \
    X(U32, max_workloads, "Workloads of each device that the metrics name", .initial = 32, \
      .max = 1000)
RD_PARAMS(rd_process_settings, RD_PROCESS_SETTINGS);

#define RD_SETTINGS(X) \
    X(STRING, user_group, "Group whose members may create objects; default rdmad", .min = 1) \
    X(STRING, admin_group, "Group whose members may do everything; default rdmad-admin", .min = 1) \
    X(ENUM(rd_log_levels), log_level, "Least urgent messages to log", .initial = LOG_INFO) \
    X(U32, rescan_interval_ms, "Time between looks for devices that no uevent announced", \
      .initial = 5000, .min = 10) \
    X(U32, job_timeout_ms, "Time that one library call may take", .initial = 90000, .min = 10) \
    X(U32, event_log_size, "Device events to keep, and as many object events", .initial = 4096, \
      .min = 1, .max = 1 << 20) \
    X(U32, fd_store_size, \
      "The unit's FileDescriptorStoreMax=, which systemd before 254 does not tell", \
      .initial = 4096) \
    X(INLINE(rd_good_node), node, "") \
    X(STRUCT(rd_health_settings), health, "How ports are watched", .always = true) \
    X(STRUCT(rd_process_settings), processes, "How other programs are watched", .always = true) \
    X(STRUCT(rd_limits), limits, "Limits on messages and users", .always = true)
RD_PARAMS(rd_settings, RD_SETTINGS);

/* The loop's thread only. A reload replaces it, so do not keep the pointer. */
const struct rd_settings *rd_settings(void);

#define RD_NO_GROUP ((gid_t)-1)

struct rd_role_groups {
    gid_t user, admin;
    char *problem; /* "FILE:LINE: ..." if the file names a group that does not exist, or NULL */
};

/* The gids that the name service gave when the settings were read. */
const struct rd_role_groups *rd_role_groups(void);

/* From --state-dir or the service manager. NULL if there is none. */
const char *rd_state_directory(void);

/* The file that --config names, or else the default one. */
const char *rd_settings_path(void);

/*
 * Reads the file and puts it in force. On failure the settings stay as they were, and the message
 * names the file and the line. A file that is absent gives the defaults, unless `must_exist`. It
 * asks the name service, which can block.
 */
int rd_settings_load(const char *path, bool must_exist, struct rd_error *error);
