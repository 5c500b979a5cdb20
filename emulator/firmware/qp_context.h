/* SPDX-License-Identifier: MIT */
/* A QP's attributes as the firmware's QP and DCT contexts encode them. */
#pragma once

#include "emulator/firmware/firmware.h"
#include "emulator/verbs/qp.h"

/* To firmware, raw-packet QPs and DCTs are no QPs. */
bool qp_has_context(const struct qp *qp);

/* Takes those fields of the command's context that the bits of its optional mask select. */
void qp_load_optional(const struct mailbox *box, uint32_t mask);

/* Writes the QP's context into the reply. */
void qp_store_context(const struct mailbox *box);
