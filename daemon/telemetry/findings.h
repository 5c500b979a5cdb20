/* SPDX-License-Identifier: MIT */
/* The host model's judgement of the latest readings, under the ids that the doctor gives it. */
#pragma once

#include "common/host/verdict.h"

enum rd_finding_id {
    RD_TOO_FEW_PORTS,
    RD_PORT_DOWN,
    RD_RATE_TOO_LOW,
    RD_MTU_TOO_LOW,
    RD_ADDRESS_MISSING,
    RD_PEER_DOWN,
    RD_PEER_SLOWER,
    RD_PEER_PCIE_SLOWER,
    RD_FIRMWARE_DIFFERS,
    RD_BOND_MEMBER_DOWN,
    RD_CARD_WITHOUT_DEVICE,
};

extern const struct rd_name rd_finding_ids[];

#define RD_FINDING(X) \
    X(ENUM(rd_finding_ids), id, "What is wrong, as the doctor calls it", .column = true) \
    X(STRING, device, "The device, or the PCI address of a card that has none; null for the host", \
      .nullable = true, .column = true) \
    X(U32, port, "The port; null for a whole device", .nullable = true, .column = true) \
    X(STRING, cause, "What was found, in a sentence", .column = true)
RD_RESULT(rd_finding, RD_FINDING);

struct rd_findings {
    struct {
        struct rd_finding *items;
        size_t count;
    } list;
    GArray *tallies; /* struct rd_tally_of_ports, one for each entry of the setting `expect` */
};

/*
 * Judges the host now, and marks the histories of the ports that an expectation counts or blames.
 * The result is valid until the next call, or until the loop goes on.
 */
const struct rd_findings *rd_findings_update(void);

/* Whether it is about that port, or about its whole device. */
bool rd_finding_concerns(const struct rd_finding *finding, const char *device, uint32_t port);
