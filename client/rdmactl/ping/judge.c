/* SPDX-License-Identifier: MIT */
/*
 * Names a path's fault. A slow host can make a sender time out, but it cannot keep a packet from
 * the receiver's memory. So a probe counts as dropped only if its QP gave up on it, and it has
 * still not arrived once both sides have finished.
 */
#include "client/rdmactl/ping/judge.h"

#include "client/rdmactl/ping/conflicts.h"

enum {
    /* One packet may go astray on any network. */
    MIN_LOSSES = 2,
    /* With acknowledgements and repeats. A port that sent more was carrying others' traffic. */
    MAX_PACKETS_PER_PROBE = 6,
};

/* What became of one direction's probes. */
struct tally {
    unsigned int reached;    /* flows on which something arrived */
    unsigned int dead;       /* flows whose first probe was dropped at every try */
    unsigned int too_large;  /* flows that stopped as the probes grew */
    uint32_t passing_mtu;    /* the largest probe that passed on all of those */
    unsigned int broken_off; /* flows that stopped later */
    unsigned int unanswered; /* flows that gave up on a probe which did arrive */
    unsigned int unfinished; /* flows with neither an end nor an error */
    unsigned int delivered;  /* probes, on the QPs that retry */
    unsigned int lost, sent; /* probes that were sent once, and would have passed at another try */
};

struct flow {
    unsigned int arrived;
    bool gave_up, is_dropped, is_through;
};

static struct flow flow_of(const struct evidence *evidence, unsigned int sender, unsigned int flow,
                           bool retries)
{
    unsigned int qp = probe_qp(&evidence->plan, flow, sender, retries);
    const struct sending *sent = &evidence->seen[sender].sent.items[qp];
    unsigned int arrived = evidence->seen[!sender].arrived.items[qp];

    return (struct flow){
        .arrived = arrived,
        .gave_up = sent->gave_up,
        .is_dropped = sent->gave_up && arrived == sent->acknowledged,
        .is_through =
            sent->acknowledged == evidence->plan.probes && arrived == evidence->plan.probes,
    };
}

static uint32_t mtu_of(const struct path *path)
{
    return MAX(MIN(path->ends[0].rail->mtu, path->ends[1].rail->mtu), LEAST_MTU);
}

static void tally_stop(struct tally *tally, unsigned int arrived, uint32_t mtu)
{
    if (arrived == 0) {
        tally->dead++;
    } else if (arrived <= g_bit_storage(mtu / LEAST_MTU)) {
        tally->too_large++;
        tally->passing_mtu = MIN(tally->passing_mtu, probe_size(arrived - 1, mtu));
    } else {
        tally->broken_off++;
    }
}

/*
 * Where the label does not choose the path, a flow's two QPs may take different ones. So the loss
 * of a first probe is not counted, since it may be a path that is dead, and nor is its arrival.
 */
static struct tally tally_of(const struct path *path, const struct evidence *evidence,
                             unsigned int sender)
{
    struct tally tally = {.passing_mtu = mtu_of(path)};

    for (unsigned int flow = 0; flow < evidence->plan.flows; flow++) {
        struct flow patient = flow_of(evidence, sender, flow, true);
        struct flow strict = flow_of(evidence, sender, flow, false);
        bool is_lost = strict.is_dropped && strict.arrived && patient.arrived > strict.arrived;

        tally.reached += patient.arrived || strict.arrived;
        tally.delivered += patient.arrived;
        tally.lost += is_lost;
        tally.sent += MAX(strict.arrived, 1) - 1 + is_lost;
        if (patient.is_dropped)
            tally_stop(&tally, patient.arrived, mtu_of(path));
        else if (patient.gave_up)
            tally.unanswered++;
        else if (!patient.is_through)
            tally.unfinished++;
    }
    return tally;
}

/* Drops of a probe like one that passed, which neither a dead link nor an MTU explains. */
static unsigned int losses_of(const struct tally *tally)
{
    return tally->lost + tally->broken_off;
}

static bool stops_early(const struct tally *tally)
{
    return tally->dead || tally->too_large;
}

static unsigned int probes_of(const struct trial_plan *plan)
{
    return plan->flows * plan->probes * (plan->is_thorough ? 2 : 1);
}

/* NULL if the port's counters say nothing about this path. */
static const struct port_rises *rises_of(const struct evidence *evidence, unsigned int sender)
{
    const struct side_outcome *seen = &evidence->seen[sender];

    return seen->has_rises && seen->rises.packets <=
                                  (uint64_t)probes_of(&evidence->plan) * MAX_PACKETS_PER_PROBE
               ? &seen->rises
               : NULL;
}

/*
 * The gaps that the receiver saw and the sender filled. They are all that shows a loss if a card
 * resends without using up a retry, or if a slow host has timed out the QPs that do not retry.
 */
static uint64_t gaps_of(const struct evidence *evidence, unsigned int sender)
{
    const struct port_rises *sent = rises_of(evidence, sender), *got = rises_of(evidence, !sender);

    return sent && got ? MIN(sent->retransmissions, got->gaps) : 0;
}

static void find_loss(struct path *path, unsigned int sender, uint64_t lost, uint64_t sent)
{
    uint64_t permille = 1000 * MIN(lost, sent) / MAX(sent, 1);
    double percent = (double)permille / 10;

    RD_SET(&path->verdicts[sender], loss_percent, percent);
    path_find(path, sender, PATH_loss, SAY("About %.1f%% of the packets are lost.", percent),
              SAY("Look for errors and discards on both ports, with 'rdmactl doctor', and on the "
                  "switches. Errors mean a bad cable or module, and discards a class that is not "
                  "lossless."));
}

static void find_small_mtu(struct path *path, unsigned int sender, const struct tally *tally,
                           unsigned int flows)
{
    g_autofree char *where = tally->too_large < flows
                                 ? SAY(" on %u of %u flows", tally->too_large, flows)
                                 : g_strdup("");
    g_autofree char *passing = tally->passing_mtu >= LEAST_MTU
                                   ? SAY("An RDMA MTU of %u passes", tally->passing_mtu)
                                   : SAY("No RDMA MTU passes");

    RD_SET(&path->verdicts[sender], mtu, tally->passing_mtu >= LEAST_MTU ? tally->passing_mtu : 0);
    path_find(path, sender, PATH_mtu_too_small,
              SAY("Small packets pass, and large ones do not%s. %s, but the ports use %u.", where,
                  passing, mtu_of(path)),
              SAY("Raise the MTU of every switch and router between the two to that of the hosts' "
                  "interfaces, or lower theirs."));
}

static void find_dead_flows(struct path *path, unsigned int sender, unsigned int dead,
                            unsigned int flows)
{
    path_find(path, sender, PATH_some_flows,
              SAY("Nothing gets through with %u of %u flow labels, so a job fails only at times.",
                  dead, flows),
              SAY("One of several equal links between the two is broken. Check the members of the "
                  "switches' ECMP groups and of any bond."));
}

static void judge_direction(struct path *path, const struct evidence *evidence, unsigned int sender,
                            const struct tally tallies[2])
{
    const struct tally *tally = &tallies[sender], *back = &tallies[!sender];
    unsigned int flows = evidence->plan.flows;

    if (tally->lost >= MIN_LOSSES)
        find_loss(path, sender, tally->lost, tally->sent);
    else if (losses_of(tally) >= MIN_LOSSES || (tally->broken_off && !stops_early(tally)))
        find_loss(path, sender, losses_of(tally), tally->sent + tally->broken_off);
    else if (tally->dead)
        find_dead_flows(path, sender, tally->dead, flows);
    else if (tally->too_large)
        find_small_mtu(path, sender, tally, flows);
    else if (gaps_of(evidence, sender) >= MIN_LOSSES)
        find_loss(path, sender, gaps_of(evidence, sender), tally->delivered);
    else if (tally->unanswered && back->dead && losses_of(back) < MIN_LOSSES)
        find_dead_flows(path, sender, back->dead, flows);
    else if (tally->unanswered && losses_of(back) < MIN_LOSSES)
        path_find(path, sender, PATH_late_acks,
                  SAY("Packets arrive, but their acknowledgements take more than two seconds."),
                  SAY("Look for pause storms and congestion on the way. If the path is that long, "
                      "raise the jobs' timeout, as with NCCL_IB_TIMEOUT."));
    else if (tally->unfinished)
        path_find(path, sender, PATH_timeout,
                  SAY("%s neither finished sending nor gave up within %g seconds.",
                      path_end_name(&path->ends[sender]), evidence->plan.timeout_ms / 1e3),
                  SAY("'rdmactl doctor' on %s looks for a pause storm or a stalled card. If the "
                      "host is only slow, raise --reply-timeout.",
                      path->ends[sender].host->name));
}

static bool is_cut(const struct tally *tally)
{
    return tally->dead && !tally->reached;
}

static void judge_probes(struct path *path, const struct evidence *evidence)
{
    const struct tally tallies[2] = {tally_of(path, evidence, 0), tally_of(path, evidence, 1)};
    unsigned int cut = is_cut(&tallies[1]);

    if (is_cut(&tallies[0]) && is_cut(&tallies[1]))
        return find_no_path(path, false, "Neither port received a packet from the other.");
    if (is_cut(&tallies[cut]) && tallies[!cut].reached)
        return path_find_both(
            path, PATH_one_way,
            SAY("Packets pass only from %s to %s. None comes back, so none is acknowledged.",
                path_end_name(&path->ends[!cut]), path_end_name(&path->ends[cut])),
            SAY("Check the route from %s to the other port, and any filter in that direction.",
                path_end_name(&path->ends[cut])));
    judge_direction(path, evidence, 0, tallies);
    judge_direction(path, evidence, 1, tallies);
}

/* On RoCE the kernel looks up the route and the next hop's address while it connects a QP. */
static void judge_problem(struct path *path, const struct evidence *evidence)
{
    unsigned int side = !evidence->seen[0].problem;
    const struct side_outcome *seen = &evidence->seen[side];
    const struct path_end *end = &path->ends[side];
    int number = evidence->last_step == STEP_CONNECT ? seen->error_number : 0;

    if (number == ENETUNREACH || number == EHOSTUNREACH || number == ETIMEDOUT) {
        g_autofree char *text =
            SAY(number == ETIMEDOUT ? "%s gets no answer when it asks for the next hop's address."
                                    : "%s has no route to the other port.",
                path_end_name(end));

        return find_no_path(path, number != ETIMEDOUT, text);
    }
    path->is_at_fault[side] = true;
    path_find_both(
        path, PATH_port_unusable, SAY("%s: %s", path_end_name(end), seen->problem),
        SAY("'rdmactl doctor' on %s checks the device and the memlock limit.", end->host->name));
}

/* Retransmissions may be another program's, and a thorough trial will tell. */
static bool is_flawless(const struct evidence *evidence)
{
    for (unsigned int sender = 0; sender < 2; sender++) {
        for (unsigned int flow = 0; flow < evidence->plan.flows; flow++)
            if (!flow_of(evidence, sender, flow, false).is_through)
                return false;
        if (evidence->seen[sender].rises.retransmissions)
            return false;
    }
    return true;
}

/* Heavy loss can stop a flow by chance, just where a dead link or a small MTU would. */
static bool is_in_doubt(const struct path *path, const struct evidence *evidence)
{
    const struct tally tallies[2] = {tally_of(path, evidence, 0), tally_of(path, evidence, 1)};
    bool has_losses = losses_of(&tallies[0]) || losses_of(&tallies[1]);

    for (unsigned int sender = 0; sender < 2; sender++) {
        enum path_fault fault = path->verdicts[sender].status;

        if (fault == PATH_late_acks ||
            (has_losses && (fault == PATH_some_flows || fault == PATH_mtu_too_small)))
            return true;
    }
    return false;
}

void judge(struct path *path, const struct evidence *evidence)
{
    path->is_judged =
        evidence->plan.is_thorough || (!has_problem(evidence) && is_flawless(evidence));
    if (!path->is_judged)
        return;
    if (has_problem(evidence))
        return judge_problem(path, evidence);
    if (evidence->plan.is_thorough)
        judge_probes(path, evidence);
    if (evidence->plan.is_thorough && !evidence->plan.waits_longer && is_in_doubt(path, evidence))
        return path_forget(path);
    for (unsigned int sender = 0; sender < 2; sender++)
        if (rises_of(evidence, sender))
            RD_SET(&path->verdicts[sender], retransmissions,
                   rises_of(evidence, sender)->retransmissions);
}

/* They have the first flow's label. */
bool can_be_timed(const struct evidence *evidence)
{
    for (unsigned int sender = 0; sender < 2; sender++)
        if (has_problem(evidence) || !evidence->seen[sender]
                                          .sent.items[probe_qp(&evidence->plan, 0, sender, true)]
                                          .acknowledged)
            return false;
    return true;
}
