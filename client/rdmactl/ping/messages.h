/* SPDX-License-Identifier: MIT */
/*
 * What ping and mesh say to the rdmactl on each host. That first answers a rail_choice with its
 * rails. Then it takes part in trials: each is a series of steps on some paths, on each of which
 * the host has one side, or both.
 *
 * A trial has several flows, each with a label of its own. On each QP that sends, the probes go out
 * in order as RDMA writes of one packet each, so the receiver's memory shows how far they got.
 */
#pragma once

#include "client/rdmactl/fabric/qp.h"

#define PING_ROLE "ping"

#define MAX_FLOWS 64
#define MAX_SIDES 32 /* of one host in one trial */
#define PROBES_PER_QP 64
#define SMALL_PROBE 8
#define LEAST_MTU 256
#define ROUND_TRIPS 15 /* at most, of timed reads and of timed sends */

/* A probe's size in bytes. They climb from small to the MTU, and then take turns at the two. */
static inline uint32_t probe_size(unsigned int index, uint32_t mtu)
{
    if (index == 0)
        return SMALL_PROBE;
    if (index <= g_bit_storage(mtu / LEAST_MTU))
        return LEAST_MTU << (index - 1);
    return index % 2 ? mtu : SMALL_PROBE;
}

#define TRIAL_PLAN(X) \
    X(BOOL, is_thorough, "Whether it is to find a cause, and not only to see that all is well") \
    X(U8, flows, "How many flows it has", .required = true, .min = 1, .max = MAX_FLOWS) \
    X(U8, probes, "How many each QP sends", .required = true, .min = 1, .max = PROBES_PER_QP) \
    X(U8, round_trips, "How many reads are timed, and how many sends", .required = true, .min = 1, \
      .max = ROUND_TRIPS) \
    X(BOOL, waits_longer, "Whether a thorough one's QPs have four times as long") \
    X(U32, first_flow, "The number from which their labels follow") \
    X(U8, tos, "The type of service, in place of the rail's", .nullable = true) \
    X(BOOL, has_bandwidth_step, "Whether it needs the buffers for that") \
    X(U32, timeout_ms, "How long to wait for the device", .required = true, .min = 1, \
      .max = G_MAXINT)
RD_RESULT(trial_plan, TRIAL_PLAN);

/*
 * A quick trial has one QP for each flow, on which both sides send, and which never retries. A
 * thorough one has four, since a QP that fails no longer receives: each side sends on one that
 * retries and on one that does not.
 */
static inline unsigned int probe_qp(const struct trial_plan *plan, unsigned int flow,
                                    unsigned int sender, bool retries)
{
    return plan->is_thorough ? flow * 4 + sender * 2 + retries : flow;
}

static inline unsigned int probe_qp_count(const struct trial_plan *plan)
{
    return probe_qp(plan, plan->flows, 0, false);
}

/* After those, each side has one for the reads and sends that it times. */
static inline unsigned int timed_qp(const struct trial_plan *plan, unsigned int side)
{
    return probe_qp_count(plan) + side;
}

static inline unsigned int qp_count(const struct trial_plan *plan)
{
    return probe_qp_count(plan) + 2;
}

#define MAX_QPS (4 * MAX_FLOWS + 2)

#define SIDE_PLAN(X) \
    X(INLINE(trial_plan), trial, "") \
    X(U8, side, "Which of the path's two it is", .required = true, .max = 1) \
    X(U16, rail, "Its place among the host's rails", .required = true) \
    X(STRUCT(rail), far_rail, "That of the other side", .required = true)
RD_RESULT(side_plan, SIDE_PLAN);

#define SIDE_OFFER(X) \
    X(LIST(STRUCT(endpoint)), endpoints, "One for each QP", .max = MAX_QPS) \
    X(HEX, address, "Of the side's buffer") \
    X(U32, rkey, "Its key") \
    X(BOOL, is_soft_roce, "Whether it needs the other side to take the sizes step")
RD_RESULT(side_offer, SIDE_OFFER);

enum step_action {
    STEP_OPEN, /* also ends the trial before */
    STEP_CONNECT,
    STEP_SIZES,
    STEP_SEND,
    STEP_COUNT,
    STEP_ROUND_TRIP,
    STEP_BANDWIDTH,
};

static const struct rd_name step_actions[] = {
    {"open", STEP_OPEN},           {"connect", STEP_CONNECT},
    {"sizes", STEP_SIZES},         {"send", STEP_SEND},
    {"count", STEP_COUNT},         {"round_trip", STEP_ROUND_TRIP},
    {"bandwidth", STEP_BANDWIDTH}, {0},
};

#define SIDE_ORDER(X) \
    X(U8, slot, "The host's number for the side", .required = true, .max = MAX_SIDES - 1) \
    X(STRUCT(side_plan), plan, "For open", .optional = true) \
    X(STRUCT(side_offer), far, "For connect", .optional = true) \
    X(U32, too_large, "For send: the size that it must not try, or 0")
RD_RESULT(side_order, SIDE_ORDER);

#define STEP(X) \
    X(ENUM(step_actions), action, "What to do", .required = true) \
    X(LIST(STRUCT(side_order)), orders, "The sides that do it", .max = MAX_SIDES)
RD_RESULT(step, STEP);

#define SENDING(X) \
    X(U8, acknowledged, "How many probes were", .max = PROBES_PER_QP) \
    X(BOOL, gave_up, "Whether the QP ran out of retries on the next one")
RD_RESULT(sending, SENDING);

#define PORT_RISES(X) \
    X(COUNT, packets, "Packets that the port sent, for anybody") \
    X(COUNT, retransmissions, "Times that it sent some again") \
    X(COUNT, gaps, "Times that it received one ahead of its turn")
RD_RESULT(port_rises, PORT_RISES);

#define SIDE_OUTCOME(X) \
    X(STRING, problem, "Why the step failed", .optional = true, .max = 1024) \
    X(U16, error_number, "The same as an errno", .optional = true) \
    X(STRUCT(side_offer), offer, "From open", .optional = true) \
    X(U32, too_large, "From sizes: the least that the other side cannot send", .optional = true) \
    X(LIST(STRUCT(sending)), sent, "From send, for each QP", .optional = true, .max = MAX_QPS) \
    X(LIST(U8), arrived, "From count: how many probes each QP got", .optional = true, \
      .max = MAX_QPS) \
    X(STRUCT(port_rises), rises, "From count, if the driver has the counters", .optional = true) \
    X(U32, read_ns, "From round_trip: the time of a small read", .optional = true) \
    X(U32, send_ns, "From round_trip: that of a small send", .optional = true) \
    X(U32, mbps, "From bandwidth: the rate at which it read", .optional = true)
RD_RESULT(side_outcome, SIDE_OUTCOME);

#define STEP_OUTCOME(X) \
    X(LIST(STRUCT(side_outcome)), outcomes, "One for each order", .max = MAX_SIDES)
RD_RESULT(step_outcome, STEP_OUTCOME);
