/* SPDX-License-Identifier: MIT */
/*
 * An end is one side of a transfer: a PD, MR, CQ and QP on the port under test. `more` is further
 * JSON members for the call, or "".
 */
#pragma once

#include "client/rdmactl/selftest/trial.h"

enum {
    END_BYTES = 32768,
    MESSAGE_BYTES = 10000, /* several packets at any MTU, the last of them partly filled */
    PACKET_BYTES = 200,    /* one packet at any MTU */
    ACK_TIMEOUT = 20,      /* 4 s, so that a busy host does not run out of retries */
};

#define READ_WRITE "'local_write', 'remote_write', 'remote_read'"

struct end {
    const char *pd, *mr, *cq, *qp;
    const char *receiver; /* the QP, or the SRQ or WQ that receives for it */
    uint32_t rkey;
    json_object *endpoint;
};

struct pair {
    struct end near, far;
};

/* Only the PD and the MR. */
struct end end_with_memory(struct trial *trial);

/* All but the QP. `more` goes to cq.create. */
struct end end_prepare(struct trial *trial, const char *more);

/* Takes the whole of qp.create's parameters but the port. */
void end_add_qp(struct trial *trial, struct end *end, const char *members);

/* With a QP that sends and receives on the end's CQ. */
void end_add_plain_qp(struct trial *trial, struct end *end, const char *type, const char *more);
struct end end_new(struct trial *trial, const char *type, const char *more);

/* Takes a QP with no fixed peer, such as a UD QP, to its working state. */
void end_make_ready(struct trial *trial, struct end *end);

void ends_connect(struct trial *trial, const struct end *near, const struct end *far);

/* Connected RC QPs; `more` is for the near one. */
struct pair pair_new(struct trial *trial, const char *more);

/* An address handle of `from` that leads to `to`. */
const char *address_of(struct trial *trial, const struct end *from, const struct end *to);

/* A scatter entry for the start of an MR. */
const char *sge_of(struct trial *trial, const char *mr, size_t length);

/* The next completion, which must be a success. */
json_object *completion(struct trial *trial, const struct end *end);

/* Posts a send request and waits for its completion. */
void post_and_wait(struct trial *trial, const struct end *end, const char *opcode,
                   const char *entry, const char *more);

void post_receive(struct trial *trial, const struct end *end);

/* Waits for a receive, and requires that it brought this after `header` bytes of any value. */
json_object *expect_received(struct trial *trial, const struct end *end, size_t header,
                             struct bytes expected);

/* Each moves new bytes and compares them. `more` goes in the send request. */
json_object *try_send(struct trial *trial, const struct pair *pair, const char *more);
void try_write(struct trial *trial, const struct end *from, uint32_t rkey, const char *memory,
               const char *more);
void try_read(struct trial *trial, const struct end *to, uint32_t rkey, const char *memory,
              const char *more);
