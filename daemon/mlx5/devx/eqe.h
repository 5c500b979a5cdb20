/* SPDX-License-Identifier: MIT */
/* An entry of an event queue, in names and numbers. */
#pragma once

#include "common/prm/event.h"
#include "protocol/field.h"

extern const struct rd_name rd_firmware_events[], rd_port_changes[];

#define RD_EQE(X) \
    X(ENUM(rd_firmware_events), event, "The firmware's event, if it has a name here", \
      .optional = true) \
    X(U8, event_num, "Its number", .optional = true, .hex = true) \
    X(U8, subtype, "Its subtype", .optional = true) \
    X(ENUM(rd_port_changes), change, "What has become of the port", .optional = true) \
    X(BYTES, eqe, "The whole entry, as the firmware lays it out", .optional = true)
RD_RESULT(rd_eqe, RD_EQE);

/* The result borrows `entry`, which has PRM_EQE_BYTES. */
struct rd_eqe rd_eqe_decode(uint8_t *entry);

/* The port that it concerns, or 0. */
uint32_t rd_eqe_port(const uint8_t *entry);
