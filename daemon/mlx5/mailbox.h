/* SPDX-License-Identifier: MIT */
/* The mailboxes of firmware commands sent through DevX. */
#pragma once

#include "common/prm/command.h"
#include "daemon/core/kind.h"

/* The kernel's interface carries a mailbox's length in 16 bits. */
#define RD_MAILBOX_LIMITS .min = PRM_HEADER_BYTES, .max = UINT16_MAX

const char *rd_firmware_status_name(uint8_t status);

/*
 * Passes on `r`, the negative errno of a DevX call. If that says that the firmware refused the
 * command, the error gets the status, its name and the syndrome from the outbox.
 */
int rd_explain_outbox(struct rd_call *call, int r, const void *inbox, const void *outbox);
