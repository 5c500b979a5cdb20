/* SPDX-License-Identifier: MIT */
/* What judging a host gives. All of it points into the facts, which must outlive it. */
#pragma once

#include "common/host/facts.h"

enum rd_verdict_kind {
    /* Against `expect`. The first is about the host, and the others blame a port for it. */
    RD_VERDICT_TOO_FEW,
    RD_VERDICT_DOWN,
    RD_VERDICT_WRONG_RATE,
    RD_VERDICT_MTU_TOO_SMALL,
    RD_VERDICT_NOT_ROUTABLE,
    RD_VERDICT_UNKNOWN, /* the port is counted, but a fact that it would take is unknown */

    /* Against the cards that are like it. The last two are about a device, and have no port. */
    RD_VERDICT_PEER_DOWN,
    RD_VERDICT_PEER_SLOWER, /* or narrower */
    RD_VERDICT_PEER_PCIE,
    RD_VERDICT_PEER_FIRMWARE,
};

struct rd_verdict {
    enum rd_verdict_kind kind;
    const struct rd_host_device *device; /* NULL for the host */
    const struct rd_host_port *port;     /* NULL for a whole device */
    char *cause; /* a sentence, such as "It runs at 200 Gbit/s, and 400 Gbit/s is expected." */
};

/* A port of a card, or of another device that jobs use or an expectation names. */
struct rd_judged_port {
    const struct rd_host_device *device;
    const struct rd_host_port *port;
    int expectation;  /* the index of the first that counts or blames it, or -1 */
    bool is_at_fault; /* an expectation blames it */
};

/* How one expectation fares. */
struct rd_tally_of_ports {
    uint32_t wanted, found;
};

struct rd_judgement {
    GArray *verdicts; /* struct rd_verdict */
    GArray *ports;    /* struct rd_judged_port */
    GArray *tallies;  /* struct rd_tally_of_ports, one for each expectation */
};

/* Adds a verdict, unless the same device and port have one of this kind. */
void rd_verdict_add(struct rd_judgement *judgement, enum rd_verdict_kind kind,
                    const struct rd_host_device *device, const struct rd_host_port *port,
                    const char *format, ...) G_GNUC_PRINTF(5, 6);

void rd_judgement_init(struct rd_judgement *judgement);
void rd_judgement_clear(struct rd_judgement *judgement);
