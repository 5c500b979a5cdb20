/* SPDX-License-Identifier: MIT */
/* One firmware command sent through DevX, with its reply. */
#pragma once

#include "common/prm/command.h"
#include "daemon/mlx5/support.h"

/* The kernel's interface carries a mailbox's length in 16 bits. */
#define RD_MAILBOX_LIMITS .min = PRM_HEADER_BYTES, .max = UINT16_MAX

const char *rd_firmware_status_name(uint8_t status);

/*
 * Passes on `r`, the negative errno of a DevX call. If that says that the firmware refused the
 * command, the error gets the status, its name and the syndrome from the outbox.
 */
int rd_explain_outbox(struct rd_call *call, int r, const void *inbox, const void *outbox);

/* A command as the client laid it out. The arguments after X apply to both rows. */
#define RD_RAW_COMMAND(X, ...) \
    X(BYTES, in, "The input mailbox, as the firmware lays it out", RD_MAILBOX_LIMITS, __VA_ARGS__) \
    X(SIZE, outlen, "Length of the output mailbox", RD_MAILBOX_LIMITS, __VA_ARGS__)

/* It owns both mailboxes: declare it with g_auto(rd_exchange). */
typedef struct rd_exchange {
    struct rd_bytes in, out;
    bool is_raw;
} rd_exchange;

/* Both mailboxes are zeroed, except for the opcode. */
rd_exchange rd_exchange_new(uint16_t opcode, size_t inlen, size_t outlen);
rd_exchange rd_exchange_raw(const struct rd_bytes *in, size_t outlen);
void rd_exchange_clear(rd_exchange *exchange);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rd_exchange, rd_exchange_clear)

/* Both mailboxes, as every DevX call takes them. */
#define RD_MAILBOXES(exchange) \
    (exchange)->in.data, (exchange)->in.length, (exchange)->out.data, (exchange)->out.length

/* Turns what a DevX call returned into 0, or a negative errno and an error that says why. */
int rd_exchange_status(struct rd_call *call, const rd_exchange *exchange, int returned);

/* Sends it as a query or a change of the call's object: a DevX object, or a queue of the verbs. */
int rd_exchange_send(struct rd_call *call, rd_exchange *exchange, bool modifies);

/* Makes the call's object, whose `hw` is then a struct mlx5dv_devx_obj. */
int rd_exchange_create(struct rd_call *call, rd_exchange *exchange);

/* The destroy function of such a kind. */
int rd_devx_destroy(struct rd_call *call);

/* Moves the output mailbox to `to`, in place of what was there. */
void rd_exchange_take_output(rd_exchange *exchange, struct rd_bytes *to);
