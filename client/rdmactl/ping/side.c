/* SPDX-License-Identifier: MIT */
/* Makes, connects and destroys what one side of a path needs, and posts its work. */
#include "client/rdmactl/ping/side.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "client/rdmactl/ping/counters.h"
#include "protocol/value.h"

enum {
    PROBE_SOURCE_BYTES = 8192,
    PROBE_DEPTH = 8,
    PAGE_BYTES = 4096,
    SPIN_MICROSECONDS = 50,
    /* Exponents. In a thorough trial one try of 537 ms lasts as long as four of 134 ms. */
    QUICK_TIMEOUT = 14,
    RETRY_TIMEOUT = 15,
    ONE_TRY_TIMEOUT = 17,
    PROBE_RETRIES = 3,
    BANDWIDTH_RETRIES = 6,
    RXE_VENDOR_ID = 0xffffff,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

size_t side_source_bytes(const struct side *side)
{
    return side->plan->trial.has_bandwidth_step ? BANDWIDTH_READ_BYTES : PROBE_SOURCE_BYTES;
}

static int fail_to(const struct side *side, const char *what, int number, struct rd_error *error)
{
    return rd_fail(error, number, "Cannot %s on %s: %s.", what, side->open->rail->device,
                   g_strerror(number));
}

/* Probe N is sent from byte N of the source, so its first byte says how many have come. */
static int make_buffer(struct side *side, struct rd_error *error)
{
    size_t size = side_target_offset(side, probe_qp_count(&side->plan->trial));
    int number = posix_memalign((void **)&side->buffer, PAGE_BYTES, size);

    if (number)
        return fail_to(side, "allocate a buffer", number, error);
    memset(side->buffer, 0, size);
    for (int i = 0; i < PROBES_PER_QP; i++)
        side->buffer[i] = (char)(i + 1);
    side->mr = ibv_reg_mr(side->open->pd, side->buffer, size, ACCESS);
    if (!side->mr)
        return fail_to(side, "register memory", -rd_errno(), error);
    side->own.address = (uintptr_t)side->buffer;
    side->own.rkey = side->mr->rkey;
    return 0;
}

int side_open(struct side *side, const struct open_rail *open, const struct side_plan *plan,
              struct rd_error *error)
{
    unsigned int probers = probe_qp_count(&plan->trial);
    int room = (int)probers * PROBE_DEPTH + BANDWIDTH_DEPTH + ROUND_TRIPS;

    side->open = open;
    side->plan = rd_value_copy(side_plan_record(), plan);
    side->own.is_soft_roce = open->device.vendor_id == RXE_VENDOR_ID;
    side->has_counters = counters_read(open->rail, &side->counters);
    side->channel = ibv_create_comp_channel(open->context);
    side->cq = side->channel ? ibv_create_cq(open->context, room, NULL, side->channel, 0) : NULL;

    int r = side->cq ? make_buffer(side, error) : fail_to(side, "make a CQ", -rd_errno(), error);

    RD_LIST_ALLOCATE(side->own.endpoints, qp_count(&plan->trial));
    for (unsigned int i = 0; r == 0 && i < qp_count(&plan->trial); i++)
        r = rail_create_qp(open, side->cq, i < probers ? PROBE_DEPTH : BANDWIDTH_DEPTH,
                           i < probers ? 0 : ROUND_TRIPS, ACCESS, &side->qps[i],
                           &side->own.endpoints.items[i], error);
    return r;
}

/* Multiplying spreads the labels, and with them the UDP source ports, over their whole range. */
static uint32_t label_of(const struct trial_plan *plan, unsigned int flow)
{
    return ((plan->first_flow + flow + 1) * 0x9e3779b1U >> 12) ?: 1;
}

static int connect_qp(struct side *side, unsigned int qp, unsigned int flow, uint8_t retries,
                      struct rd_error *error)
{
    const struct trial_plan *plan = &side->plan->trial;
    uint8_t one_try = plan->is_thorough ? ONE_TRY_TIMEOUT : QUICK_TIMEOUT;
    struct connection connection = {
        .far_rail = &side->plan->far_rail,
        .near = &side->own.endpoints.items[qp],
        .far = &side->far->endpoints.items[qp],
        .timeout = (retries ? RETRY_TIMEOUT : one_try) + (plan->waits_longer ? 2 : 0),
        .retries = retries,
        .flow_label = label_of(plan, flow),
        .tos = plan->has_tos ? plan->tos : side->open->rail->tos,
    };

    return rail_connect_qp(side->open, side->qps[qp], &connection, error);
}

/* For the sends that the other side times. They land in the sink, and nobody waits for them. */
static int post_receives(struct side *side, struct rd_error *error)
{
    unsigned int qp = timed_qp(&side->plan->trial, !side->plan->side);
    struct ibv_sge sink = {(uintptr_t)side->buffer + side_source_bytes(side), SMALL_PROBE,
                           side->mr->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = qp, .sg_list = &sink, .num_sge = 1};
    int number = 0;

    for (int i = 0; i < side->plan->trial.round_trips && !number; i++)
        number = ibv_post_recv(side->qps[qp], &request, &refused);
    return number ? fail_to(side, "post a receive", number, error) : 0;
}

int side_connect(struct side *side, const struct side_offer *far, struct rd_error *error)
{
    const struct trial_plan *plan = &side->plan->trial;

    if (far->endpoints.count != side->own.endpoints.count)
        return rd_fail(error, EPROTO, "The other side has another number of QPs.");
    side->far = rd_value_copy(side_offer_record(), far);

    uint8_t read_retries = plan->has_bandwidth_step ? BANDWIDTH_RETRIES : PROBE_RETRIES;
    int r = connect_qp(side, timed_qp(plan, 0), 0, read_retries, error)
                ?: connect_qp(side, timed_qp(plan, 1), 0, read_retries, error);

    for (unsigned int flow = 0; flow < plan->flows; flow++)
        for (unsigned int qp = probe_qp(plan, flow, 0, false);
             r == 0 && qp < probe_qp(plan, flow + 1, 0, false); qp++) {
            bool retries = plan->is_thorough && (qp == probe_qp(plan, flow, 0, true) ||
                                                 qp == probe_qp(plan, flow, 1, true));

            r = connect_qp(side, qp, flow, retries ? PROBE_RETRIES : 0, error);
        }
    return r ?: post_receives(side, error);
}

void side_close(struct side *side)
{
    for (size_t i = 0; i < side->own.endpoints.count; i++)
        g_clear_pointer(&side->qps[i], ibv_destroy_qp);
    g_clear_pointer(&side->cq, ibv_destroy_cq);
    g_clear_pointer(&side->channel, ibv_destroy_comp_channel);
    g_clear_pointer(&side->mr, ibv_dereg_mr);
    free(side->buffer);
    rd_value_clear(side_offer_record(), &side->own);
    rd_value_free(side_offer_record(), side->far);
    rd_value_free(side_plan_record(), side->plan);
    *side = (struct side){0};
}

int side_post(struct side *side, unsigned int qp, enum ibv_wr_opcode opcode, size_t offset,
              size_t far_offset, uint32_t length, struct rd_error *error)
{
    struct ibv_sge entry = {(uintptr_t)side->buffer + offset, length, side->mr->lkey};
    struct ibv_send_wr *refused, request = {
                                     .wr_id = qp,
                                     .sg_list = &entry,
                                     .num_sge = 1,
                                     .opcode = opcode,
                                     .send_flags = IBV_SEND_SIGNALED,
                                     .wr.rdma = {side->far->address + far_offset, side->far->rkey},
                                 };
    int number = ibv_post_send(side->qps[qp], &request, &refused);

    return number ? fail_to(side, "post a request", number, error) : 0;
}

/* Returns an errno. */
static int sleep_on_channel(struct side *side, int64_t microseconds)
{
    struct pollfd channel = {.fd = side->channel->fd, .events = POLLIN};
    struct ibv_cq *cq;
    void *unused;

    if (poll(&channel, 1, (int)(microseconds / G_TIME_SPAN_MILLISECOND) + 1) < 1)
        return 0;
    if (ibv_get_cq_event(side->channel, &cq, &unused) != 0)
        return -rd_errno();
    ibv_ack_cq_events(cq, 1);
    side->is_armed = false;
    return 0;
}

/* The clock is read before the CQ, so a process that was kept from the CPU still finds its news. */
int side_wait(struct side *side, int64_t deadline, bool is_timed, struct ibv_wc *completion,
              struct rd_error *error)
{
    int64_t now = g_get_monotonic_time(), end_of_spin = is_timed ? now + SPIN_MICROSECONDS : now;

    for (int number = 0;; now = g_get_monotonic_time()) {
        int count = ibv_poll_cq(side->cq, 1, completion);

        if (count < 0 || number)
            return fail_to(side, "wait for completions", number ?: EIO, error);
        if (count || now >= deadline)
            return count;
        if (now < end_of_spin)
            continue;
        if (side->is_armed) {
            number = sleep_on_channel(side, deadline - now);
        } else {
            number = ibv_req_notify_cq(side->cq, 0);
            side->is_armed = true;
        }
    }
}
