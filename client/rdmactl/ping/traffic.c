/* SPDX-License-Identifier: MIT */
/* Sends the probes, counts them, and times reads and sends. */
#include "client/rdmactl/ping/traffic.h"

#include <stdlib.h>
#include <time.h>

#include "client/rdmactl/ping/counters.h"

enum {
    /* Few enough that the probes themselves overflow no buffer on the way. */
    MAX_WINDOW = 8,
    MAX_IN_FLIGHT = 64,
    /* For the last packets to arrive, and for the kernel to forget the counters that it cached. */
    SETTLE_MICROSECONDS = 30000,
    TIMING_MICROSECONDS = 500000,
};

struct sender {
    struct side *side;
    struct sending *sent;
    uint8_t posted[MAX_QPS];
    unsigned int busy_qps;
    uint32_t too_large;
};

static bool is_too_large(const struct sender *sender, unsigned int index)
{
    return sender->too_large && probe_size(index, side_mtu(sender->side)) >= sender->too_large;
}

static int post_probe(struct sender *sender, unsigned int qp, struct rd_error *error)
{
    unsigned int index = sender->posted[qp];

    if (index == sender->side->plan->trial.probes || is_too_large(sender, index))
        return 0;
    sender->posted[qp]++;
    return side_post(sender->side, qp, IBV_WR_RDMA_WRITE, index,
                     side_target_offset(sender->side, qp),
                     probe_size(index, side_mtu(sender->side)), error);
}

/*
 * A card resends at no cost in retries when a later packet reveals the gap. So a QP that is to stop
 * at its first loss has one probe under way at a time, unless it is left to the counters to notice.
 */
static int start_qps(struct sender *sender, struct rd_error *error)
{
    const struct side_plan *plan = sender->side->plan;
    bool is_thorough = plan->trial.is_thorough;
    unsigned int window = CLAMP(MAX_IN_FLIGHT / plan->trial.flows, 1, MAX_WINDOW);
    int r = 0;

    if (!is_thorough && !sender->side->has_counters)
        window = 1;
    sender->busy_qps = plan->trial.flows * (is_thorough ? 2 : 1);
    for (unsigned int flow = 0; r == 0 && flow < plan->trial.flows; flow++) {
        if (is_thorough)
            r = post_probe(sender, probe_qp(&plan->trial, flow, plan->side, false), error);
        for (unsigned int i = 0; r == 0 && i < window; i++)
            r = post_probe(sender, probe_qp(&plan->trial, flow, plan->side, true), error);
    }
    return r;
}

static int take_completion(struct sender *sender, const struct ibv_wc *completion,
                           struct rd_error *error)
{
    if (completion->wr_id >= probe_qp_count(&sender->side->plan->trial))
        return 0; /* a read that outlasted its step, or a receive */

    struct sending *sent = &sender->sent[completion->wr_id];

    if (sent->gave_up)
        return 0; /* the rest of its requests are flushed */
    if (completion->status == IBV_WC_RETRY_EXC_ERR) {
        sent->gave_up = true;
        sender->busy_qps--;
        return 0;
    }
    if (completion->status != IBV_WC_SUCCESS)
        return rd_fail(error, EIO, "A write on %s ended with \"%s\" (vendor error 0x%x).",
                       sender->side->open->rail->device, ibv_wc_status_str(completion->status),
                       completion->vendor_err);
    sent->gave_up = is_too_large(sender, ++sent->acknowledged);
    sender->busy_qps -= sent->gave_up || sent->acknowledged == sender->side->plan->trial.probes;
    return post_probe(sender, completion->wr_id, error);
}

int traffic_send(struct side *side, uint32_t too_large, struct side_outcome *outcome,
                 struct rd_error *error)
{
    RD_LIST_ALLOCATE(outcome->sent, probe_qp_count(&side->plan->trial));
    outcome->has_sent = true;

    struct sender sender = {.side = side, .sent = outcome->sent.items, .too_large = too_large};
    struct ibv_wc completion;
    int r = start_qps(&sender, error);
    int64_t deadline = side_deadline(side);

    while (r == 0 && sender.busy_qps &&
           (r = side_wait(side, deadline, false, &completion, error)) > 0)
        r = take_completion(&sender, &completion, error);
    return r;
}

static uint64_t rise(uint64_t before, uint64_t after)
{
    return after > before ? MIN(after - before, UINT32_MAX) : 0;
}

void traffic_count(struct side *side, struct side_outcome *outcome)
{
    struct port_rises now;

    g_usleep(SETTLE_MICROSECONDS);
    RD_LIST_ALLOCATE(outcome->arrived, probe_qp_count(&side->plan->trial));
    outcome->has_arrived = true;
    for (unsigned int qp = 0; qp < outcome->arrived.count; qp++)
        outcome->arrived.items[qp] = side->buffer[side_target_offset(side, qp)];
    if (!side->has_counters || !counters_read(side->open->rail, &now))
        return;
    outcome->has_rises = true;
    outcome->rises = (struct port_rises){
        .packets = rise(side->counters.packets, now.packets),
        .retransmissions = rise(side->counters.retransmissions, now.retransmissions),
        .gaps = rise(side->counters.gaps, now.gaps),
    };
}

static int64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static unsigned int own_timed_qp(const struct side *side)
{
    return timed_qp(&side->plan->trial, side->plan->side);
}

static int post_read(struct side *side, uint32_t length, struct rd_error *error)
{
    return side_post(side, own_timed_qp(side), IBV_WR_RDMA_READ, side_source_bytes(side), 0, length,
                     error);
}

/* Returns 1 if it succeeded, and 0 if not. Receives and flushed probes may come first. */
static int wait_for_timed(struct side *side, int64_t deadline, struct ibv_wc *completion,
                          struct rd_error *error)
{
    int r;

    while ((r = side_wait(side, deadline, true, completion, error)) > 0)
        if (completion->wr_id == own_timed_qp(side))
            return completion->status == IBV_WC_SUCCESS;
    return r;
}

int traffic_sizes(struct side *side, struct side_outcome *outcome, struct rd_error *error)
{
    int64_t deadline = side_deadline(side);
    int r = 1;

    for (uint32_t size = LEAST_MTU; r > 0 && size <= side_mtu(side); size *= 2) {
        struct ibv_wc completion = {0};

        r = post_read(side, size, error) ?: wait_for_timed(side, deadline, &completion, error);
        if (completion.status == IBV_WC_RNR_RETRY_EXC_ERR)
            RD_SET(outcome, too_large, size);
    }
    return MIN(r, 0);
}

static int compare_times(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

/* Each from its posting to its completion. Returns 1 with their median, and 0 if one failed. */
static int time_requests(struct side *side, enum ibv_wr_opcode opcode, uint32_t *median_ns,
                         struct rd_error *error)
{
    int64_t deadline = side_deadline(side), end = g_get_monotonic_time() + TIMING_MICROSECONDS / 2;
    int64_t times[ROUND_TRIPS];
    size_t count = 0;
    struct ibv_wc completion;

    do {
        int64_t start = nanoseconds();
        int r = side_post(side, own_timed_qp(side), opcode, side_source_bytes(side), 0, SMALL_PROBE,
                          error)
                    ?: wait_for_timed(side, deadline, &completion, error);

        if (r <= 0)
            return r;
        times[count++] = nanoseconds() - start;
    } while (count < side->plan->trial.round_trips && g_get_monotonic_time() < end);
    qsort(times, count, sizeof(*times), compare_times);
    *median_ns = MIN(times[count / 2], UINT32_MAX);
    return 1;
}

int traffic_round_trip(struct side *side, struct side_outcome *outcome, struct rd_error *error)
{
    int r = time_requests(side, IBV_WR_RDMA_READ, &outcome->read_ns, error);

    outcome->has_read_ns = r > 0;
    if (r > 0)
        r = time_requests(side, IBV_WR_SEND, &outcome->send_ns, error);
    outcome->has_send_ns = r > 0;
    return MIN(r, 0);
}

/* Each completion lets two more start, so a slow path has few left over when the time is up. */
int traffic_bandwidth(struct side *side, struct side_outcome *outcome, struct rd_error *error)
{
    int64_t deadline = side_deadline(side), start = g_get_monotonic_time();
    uint64_t posted = 0, done = 0;
    struct ibv_wc completion;

    if (!side->plan->trial.has_bandwidth_step)
        return rd_fail(error, EPROTO, "The trial has no buffers for a bandwidth step.");
    do {
        bool has_time = !posted || g_get_monotonic_time() < start + TIMING_MICROSECONDS;
        int r = 0;

        for (; r == 0 && has_time && posted - done < MIN(done + 1, BANDWIDTH_DEPTH); posted++)
            r = post_read(side, BANDWIDTH_READ_BYTES, error);
        if (posted == done)
            break;
        r = r ?: wait_for_timed(side, deadline, &completion, error);
        if (r <= 0)
            return r;
    } while (++done);

    int64_t microseconds = MAX(g_get_monotonic_time() - start, 1);

    RD_SET(outcome, mbps, MAX(done * BANDWIDTH_READ_BYTES * 8 / microseconds, 1));
    return 0;
}
