/* SPDX-License-Identifier: MIT */
/* One run of "rdmactl doctor": what was asked for, what was seen, and what follows from that. */
#pragma once

#include "client/rdmactl/doctor/findings.h"

struct exam {
    json_object *wanted; /* DEVICE[/PORT] as typed, borrowed; NULL for all */
    int64_t expected_ports;
    uint64_t expected_mbps;
    uint64_t expected_memlock;
    bool has_expected_memlock;
    double timeout_seconds, watch_seconds;

    json_object *health;      /* the daemon's port.health, or NULL */
    json_object *ports;       /* the facts of each port that was examined */
    json_object *environment; /* variables and their values */
    bool is_incomplete;       /* a device gave no facts */
    struct findings findings;
};

static inline struct subject subject_of(json_object *port)
{
    return (struct subject){member_text(port, "device"), member_number(port, "port")};
}

static inline bool is_active(json_object *port)
{
    return member_is(port, "state", "active") || member_is(port, "state", "active_defer");
}

/* By the checks so far. */
static inline bool is_usable(const struct exam *exam, json_object *port)
{
    return is_active(port) && !findings_rule_out(&exam->findings, subject_of(port));
}

/* Asks the devices and the daemon, and makes all the checks. Returns a negative errno. */
int exam_run(struct exam *exam, const char *socket);

/* Splits DEVICE[/PORT]. A new string, or NULL if it is malformed. *port is 0 if there is none. */
char *parse_wanted(const char *text, uint32_t *port);

/* Whether the command line takes in this port, or with port 0 any part of the device. */
bool is_wanted(const struct exam *exam, struct subject subject);

void check_wanted_devices(struct exam *exam, const GPtrArray *devices);
void check_access(struct exam *exam, const char *device, json_object *facts);
void check_port(struct exam *exam, json_object *port, json_object *pcie);
void check_history(struct exam *exam, json_object *port);
void check_stored(struct exam *exam, json_object *daemon_status); /* which may be NULL */
void check_memlock(struct exam *exam);
void check_inventory(struct exam *exam, const GPtrArray *devices);

/* The daemon's entry for a port that is present, or NULL. */
json_object *health_of(const struct exam *exam, json_object *port);

/* After the checks: picks the ports for jobs, and fills in the environment. */
void recommend(struct exam *exam);

void print_exam(const struct exam *exam);
void print_environment(const struct exam *exam);
json_object *exam_to_json(const struct exam *exam);
