/* SPDX-License-Identifier: MIT */
/* Counts the ports that meet each expectation and, if they are too few, finds those at fault. */
#include "common/host/judge.h"

#include "common/host/choice.h"
#include "common/host/peers.h"
#include "protocol/format.h"

/* One expectation while it is judged. */
struct trial {
    const struct rd_host *host;
    struct rd_judgement *judgement;
    const struct rd_expectation *expected;
    int index;
    enum rd_device_role role;
    rd_port_fault_fn *has_fault;
    const void *data;

    const struct rd_judged_port *example; /* one that meets it */
    int64_t unexplained;                  /* missing ports for which none has been blamed */
};

/* How a port stands to an expectation. Those that fall short are in the order of suspicion. */
enum standing {
    UNRELATED,
    MEETS,
    FALLS_SHORT, /* it has the rate, but not the MTU or the address, or has another fault */
    DOWN_WAS_UP,
    DOWN_AND_ALIKE, /* in the same place on the same model of card as one that meets it */
    OTHER_RATE,
    DOWN_UNLIKE,
};

static bool has_rate(const struct rd_expectation *expected, const struct rd_host_port *port)
{
    return !rd_port_rate(port) ||
           (rd_match_rate(&expected->match, port) && rd_port_rate(port) >= expected->min_rate);
}

static bool lacks_mtu(const struct rd_expectation *expected, const struct rd_host_port *port)
{
    return port->active_mtu && port->active_mtu < rd_mtu_bytes(expected->mtu);
}

static bool lacks_address(const struct rd_expectation *expected, const struct rd_host_port *port)
{
    return expected->routable && port->protocol == RD_PROTOCOL_ROCE &&
           rd_host_gid_rank(port, rd_choose_host_gid(port, NULL)) > RD_GID_ROUTABLE_IPV6;
}

static bool is_down(const struct rd_host_port *port)
{
    return port->state != RD_LINK_UNKNOWN && !rd_port_is_active(port);
}

static bool may_match(struct rd_port_match match, const struct rd_judged_port *it)
{
    if (!it->port->link_layer)
        match.link_layer = NULL;
    return rd_match_names(&match, it->device, it->port);
}

static enum standing standing_of(const struct trial *trial, const struct rd_judged_port *it)
{
    const struct rd_expectation *expected = trial->expected;

    if (it->device->role != trial->role || !may_match(expected->match, it))
        return UNRELATED;
    if (is_down(it->port) && it->port->was_up &&
        (!trial->example || rd_same_model(it->device, trial->example->device)))
        return DOWN_WAS_UP;
    if (is_down(it->port))
        return !trial->example || rd_same_place(it, trial->example) ? DOWN_AND_ALIKE : DOWN_UNLIKE;
    if (!has_rate(expected, it->port))
        return OTHER_RATE;
    if (it->port->is_cut_off || lacks_mtu(expected, it->port) ||
        (lacks_address(expected, it->port) && !rd_has_unread_gids(it->device, it->port)) ||
        (trial->has_fault && trial->has_fault(it->device, it->port, trial->data)))
        return FALLS_SHORT;
    return MEETS;
}

static void admit_doubt(const struct trial *trial, const struct rd_judged_port *it)
{
    const struct rd_expectation *expected = trial->expected;
    const char *fact = NULL;

    if (it->port->state == RD_LINK_UNKNOWN)
        fact = "state";
    else if (!it->port->link_layer && (expected->match.link_layer || expected->routable))
        fact = "link layer";
    else if (!rd_port_rate(it->port) && (expected->match.has_rate || expected->min_rate))
        fact = "rate";
    else if (!it->port->active_mtu && expected->mtu)
        fact = "MTU";
    else if (lacks_address(expected, it->port))
        fact = "address";
    if (fact)
        rd_verdict_add(trial->judgement, RD_VERDICT_UNKNOWN, it->device, it->port,
                       "It is counted as expected, but its %s is unknown.", fact);
}

static uint32_t count_ports(struct trial *trial)
{
    uint32_t found = 0;

    RD_EACH_OF (rd_judged_port, it, trial->judgement->ports) {
        if (standing_of(trial, it) != MEETS)
            continue;
        found++;
        admit_doubt(trial, it);
        trial->example = trial->example ? trial->example : it;
        it->expectation = it->expectation < 0 ? trial->index : it->expectation;
    }
    return found;
}

static void blame(struct trial *trial, struct rd_judged_port *it)
{
    const struct rd_expectation *expected = trial->expected;
    const struct rd_host_port *port = it->port;
    struct rd_judgement *judgement = trial->judgement;

    trial->unexplained--;
    it->is_at_fault = true;
    it->expectation = it->expectation < 0 ? trial->index : it->expectation;
    if (is_down(port))
        return rd_verdict_add(judgement, RD_VERDICT_DOWN, it->device, port,
                              "It is %s, and is expected up.",
                              rd_name_of(rd_link_states, port->state));
    if (!has_rate(expected, port))
        rd_verdict_add(judgement, RD_VERDICT_WRONG_RATE, it->device, port,
                       "It runs at %g Gbit/s, and %g Gbit/s is expected.", rd_port_rate(port) / 1e3,
                       MAX(expected->match.rate, expected->min_rate) / 1e3);
    if (lacks_mtu(expected, port))
        rd_verdict_add(judgement, RD_VERDICT_MTU_TOO_SMALL, it->device, port,
                       "Its RDMA MTU is %u, and %u is expected.", port->active_mtu,
                       rd_mtu_bytes(expected->mtu));
    if (lacks_address(expected, port))
        rd_verdict_add(judgement, RD_VERDICT_NOT_ROUTABLE, it->device, port,
                       "It has no routable RoCE v2 address, and one is expected.");
}

/* A rail at half its rate can pass for one storage port more than the host should have. */
static bool is_spare(const struct trial *trial, const struct rd_judged_port *it)
{
    const struct rd_tally_of_ports *tally =
        &g_array_index(trial->judgement->tallies, struct rd_tally_of_ports, it->expectation);

    return tally->wanted && tally->found > tally->wanted;
}

/* A port at another rate is for something else if it is of another model, or counts elsewhere. */
static bool is_suspect(const struct trial *trial, const struct rd_judged_port *it,
                       enum standing standing, uint32_t rate)
{
    if (standing_of(trial, it) != standing)
        return false;
    if (standing == FALLS_SHORT)
        return true;
    if (it->expectation >= 0 &&
        (it->is_at_fault || (trial->expected->match.has_rate && !is_spare(trial, it))))
        return false;
    return standing != OTHER_RATE ||
           (rd_port_rate(it->port) == rate &&
            (!trial->example || rd_same_model(it->device, trial->example->device)));
}

/* Weak suspects are blamed only together, and only if that many ports are missing. */
static void blame_suspects(struct trial *trial, enum standing standing, uint32_t rate)
{
    int64_t count = 0;

    RD_EACH_OF (rd_judged_port, it, trial->judgement->ports)
        count += is_suspect(trial, it, standing, rate);
    if (trial->unexplained <= 0 || (standing >= OTHER_RATE && count > trial->unexplained))
        return;
    RD_EACH_OF (rd_judged_port, it, trial->judgement->ports) {
        if (is_suspect(trial, it, standing, rate))
            blame(trial, it);
    }
}

/* 0 if no port is slower than `limit`. */
static uint32_t next_rate(const struct trial *trial, uint32_t limit)
{
    uint32_t next = 0;

    RD_EACH_OF (rd_judged_port, it, trial->judgement->ports) {
        if (rd_port_rate(it->port) < limit)
            next = MAX(next, rd_port_rate(it->port));
    }
    return next;
}

static void find_culprits(struct trial *trial)
{
    blame_suspects(trial, FALLS_SHORT, 0);
    blame_suspects(trial, DOWN_WAS_UP, 0);
    trial->unexplained -= (int64_t)trial->host->idle_cards.count;
    RD_EACH (device, trial->host->devices)
        trial->unexplained -= device->opened >= RD_OPEN_STALLED;
    blame_suspects(trial, DOWN_AND_ALIKE, 0);
    for (uint32_t rate = UINT32_MAX; trial->unexplained > 0 && (rate = next_rate(trial, rate));)
        blame_suspects(trial, OTHER_RATE, rate);
    blame_suspects(trial, DOWN_UNLIKE, 0);
}

/* Without a count it is about every port that matches. A rate there leaves out the other rates. */
static uint32_t blame_all(struct trial *trial)
{
    const struct rd_expectation *expected = trial->expected;
    uint32_t count = 0;

    RD_EACH_OF (rd_judged_port, it, trial->judgement->ports) {
        enum standing standing = standing_of(trial, it);
        bool is_by_rate = expected->match.has_rate || expected->min_rate;

        if (standing <= MEETS ||
            (standing == OTHER_RATE && !rd_match_rate(&expected->match, it->port)) ||
            (is_by_rate && is_down(it->port) && standing != DOWN_WAS_UP))
            continue;
        blame(trial, it);
        count++;
    }
    return count;
}

static void report_shortage(const struct trial *trial, const struct rd_tally_of_ports *tally)
{
    const struct rd_port_match *match = &trial->expected->match;
    const char *texts[] = {
        match->name,       match->pci_address,
        match->netdev,     match->driver,
        match->link_layer, match->has_role ? rd_name_of(rd_device_roles, match->role) : NULL};
    uint32_t rate = MAX(match->rate, trial->expected->min_rate);
    g_autoptr(GString) which = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (texts[i])
            g_string_append_printf(which, "%s%s", which->len ? ", " : " (", texts[i]);
    }
    if (which->len)
        g_string_append_c(which, ')');
    if (rate)
        g_string_append_printf(which, " at %g Gbit/s", rate / 1e3);
    rd_verdict_add(trial->judgement, RD_VERDICT_TOO_FEW, NULL, NULL,
                   "Expected %u working port%s%s, and found %u.", tally->wanted,
                   rd_plural(tally->wanted), which->str, tally->found);
}

static void settle(struct trial *trial, struct rd_tally_of_ports *tally)
{
    if (!trial->expected->has_count) {
        uint32_t blamed = blame_all(trial);

        tally->wanted = MAX(tally->found + blamed, 1);
        if (blamed)
            return;
    }
    if (tally->found >= tally->wanted)
        return;
    report_shortage(trial, tally);
    trial->unexplained = tally->wanted - tally->found;
    find_culprits(trial);
}

static void list_ports(const struct rd_host *host, const struct rd_good_node *node,
                       enum rd_device_role job_role, GArray *ports)
{
    RD_EACH (device, host->devices) {
        if (device->is_ignored || device->depth < RD_DEPTH_LINKS ||
            (device->role != job_role && !rd_expects_role(node, device->role)))
            continue;
        RD_EACH (port, device->ports) {
            struct rd_judged_port it = {.device = device, .port = port, .expectation = -1};

            if (rd_port_counts(device, port))
                g_array_append_val(ports, it);
        }
    }
}

void rd_host_judge(const struct rd_host *host, const struct rd_good_node *node,
                   rd_port_fault_fn *has_fault, const void *data, struct rd_judgement *judgement)
{
    enum rd_device_role job_role = rd_host_job_role(host);
    size_t count = node ? node->expect.count : 0;
    g_autofree struct trial *trials = g_new0(struct trial, count);

    rd_judgement_init(judgement);
    list_ports(host, node, job_role, judgement->ports);

    /* All count their ports before any blames one, so that none blames another's. */
    for (size_t i = 0; i < count; i++) {
        const struct rd_expectation *expected = &node->expect.items[i];

        trials[i] = (struct trial){
            .host = host,
            .judgement = judgement,
            .expected = expected,
            .index = (int)i,
            .role = expected->match.has_role ? expected->match.role : job_role,
            .has_fault = has_fault,
            .data = data,
        };

        struct rd_tally_of_ports tally = {expected->count, count_ports(&trials[i])};

        g_array_append_val(judgement->tallies, tally);
    }
    for (size_t i = 0; i < count; i++)
        settle(&trials[i], &g_array_index(judgement->tallies, struct rd_tally_of_ports, i));
    rd_compare_peers(host, judgement);
}

const struct rd_judged_port *rd_judgement_find(const struct rd_judgement *judgement,
                                               const struct rd_host_port *port)
{
    RD_EACH_OF (rd_judged_port, it, judgement->ports) {
        if (it->port == port)
            return it;
    }
    return NULL;
}
