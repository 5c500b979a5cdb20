/* SPDX-License-Identifier: MIT */
/* Has the host model judge the ports against what is expected and against each other. */
#include "client/rdmactl/doctor/checks.h"
#include "common/host/judge.h"
#include "common/host/uplink.h"

#define RATE_ADVICE \
    "Check that the cable, its modules and the switch's port are made and set for that rate."

/* By enum rd_verdict_kind. Ports that are down have findings of their own. */
static const struct {
    enum finding_id id;
    const char *fix;
} outcomes[] = {
    [RD_VERDICT_TOO_FEW] = {FINDING_too_few_ports,
                            "See to the ports that are down, slow or at fault. If one is not "
                            "listed at all, look for its card in 'lspci' and 'dmesg'."},
    [RD_VERDICT_WRONG_RATE] = {FINDING_rate_too_low, RATE_ADVICE},
    [RD_VERDICT_MTU_TOO_SMALL] = {FINDING_mtu_too_low,
                                  "On RoCE, give its interface an MTU that is 96 bytes greater. "
                                  "On InfiniBand the subnet manager sets it."},
    [RD_VERDICT_NOT_ROUTABLE] = {FINDING_address_missing,
                                 "Find out why its interface has no address, as with 'networkctl "
                                 "status' or 'nmcli device'."},
    [RD_VERDICT_UNKNOWN] = {FINDING_port_unknown, "See the files that are listed as unknown."},
    [RD_VERDICT_PEER_SLOWER] = {FINDING_peer_slower,
                                RATE_ADVICE " If it is meant to be slower, say so in 'expect'."},
    [RD_VERDICT_PEER_PCIE] = {FINDING_peer_pcie_slower,
                              "Reseat the card and its riser, and check the slot's settings in "
                              "the BIOS."},
    [RD_VERDICT_PEER_FIRMWARE] = {FINDING_firmware_differs,
                                  "Give the cards the same firmware, and reset them or reboot."},
};

static const struct exam_port *find_port(const struct exam *exam, const struct rd_host_port *port)
{
    EACH_PORT (it, exam)
        if (it->port == port)
            return it;
    return NULL;
}

static bool has_fault(const struct rd_host_device *device, const struct rd_host_port *port,
                      const void *data)
{
    const struct exam *exam = data;

    return findings_rule_out(&exam->findings, (struct subject){device->name, port->number}) ||
           (exam->facts->wanted.count && !find_port(exam, port));
}

static char *advise_on_down(const struct rd_host_port *port)
{
    const struct rd_host_netdev *own = rd_port_interface(port, port->netdev);
    const struct rd_host_netdev *bond = rd_port_interface(port, port->bond.name);
    const struct rd_host_netdev *interface = bond ? bond : own;

    if (port->protocol == RD_PROTOCOL_INFINIBAND || !interface)
        return SAY("Check the cable, its modules and the switch's port.");

    const char *name = interface_word(interface->name);

    if (interface->is_enabled == RD_NO)
        return SAY("Run 'ip link set %s up'.", name);
    if (interface->is_enabled == RD_UNKNOWN)
        return SAY("See in 'ip link show %s' whether it is set up, and check the cable, its "
                   "modules and the switch's port.",
                   name);
    return SAY("%s is set up, but has no carrier. Check the cable, its modules and the switch's "
               "port; 'ethtool "
               "%s' may give the reason.",
               name, name);
}

static const char *cause_for(const struct rd_judgement *judgement, enum rd_verdict_kind kind,
                             const struct rd_host_port *port)
{
    RD_EACH_OF (rd_verdict, verdict, judgement->verdicts)
        if (verdict->kind == kind && verdict->port == port)
            return verdict->cause;
    return NULL;
}

static void explain_inactive(struct exam *exam, const struct rd_judgement *judgement,
                             const struct exam_port *it)
{
    const struct rd_host_port *port = it->port;
    const char *state = rd_name_of(rd_link_states, port->state);
    const char *among_peers = cause_for(judgement, RD_VERDICT_PEER_DOWN, port);
    bool is_infiniband = port->protocol == RD_PROTOCOL_INFINIBAND;
    bool is_expected = it->is_named || cause_for(judgement, RD_VERDICT_DOWN, port);

    if (is_infiniband && it->device->parent && it->device->has_node_guid && !it->device->node_guid)
        find_on_port(exam, FINDING_no_guid, it,
                     SAY("It is a virtual function, and stays %s until it has GUIDs.", state),
                     SAY("On the host, run 'ip link set INTERFACE vf N node_guid GUID port_guid "
                         "GUID' for its card, and then bind its driver again."));
    else if (is_infiniband && port->is_link_up && port->state != RD_LINK_DOWN)
        find_on_port(exam, FINDING_no_subnet_manager, it,
                     SAY("The link is up, but no subnet manager has made the port active: it is in "
                         "the state %s.",
                         state),
                     SAY("Start opensm on one host of the fabric, or enable a switch's manager. "
                         "'sminfo' shows whether one runs."));
    else if (is_expected || port->was_up)
        find_on_port(exam, FINDING_port_down, it,
                     SAY("It is %s, and %s.", state,
                         is_expected || it->history ? "is expected up" : "has been up"),
                     advise_on_down(port));
    else if (among_peers)
        find_on_port(exam, FINDING_peer_down, it, g_strdup(among_peers), advise_on_down(port));
    else
        find_on_port(exam, FINDING_port_unused, it,
                     SAY("It is %s, and nothing says that it should be up.", state),
                     SAY("If it should, name it on the command line, or give --expect-ports."));
}

/* An uplink is not examined itself unless it is named, but the functions behind it depend on it. */
static void check_uplink(struct exam *exam, const struct rd_host_device *device,
                         const struct rd_host_port *uplink)
{
    struct subject subject = {device->name, uplink->number};
    const char *name = interface_word(uplink->bond.name ? uplink->bond.name : uplink->netdev);
    bool is_needed = false;

    if (uplink->state == RD_LINK_UNKNOWN || rd_port_is_active(uplink) || find_port(exam, uplink) ||
        findings_rule_out(&exam->findings, subject))
        return;
    EACH_PORT (it, exam)
        is_needed |= it->port->is_cut_off && (it->is_named || has_address_here(it->port)) &&
                     rd_uplink_of(&exam->facts->host, it->device) == uplink;
    if (is_needed || (uplink->was_up && !exam->facts->wanted.count))
        findings_add(&exam->findings, FINDING_port_down, subject,
                     SAY("The uplink %s is down, so the virtual functions and subfunctions behind "
                         "it reach no other host, although they stay active.",
                         name),
                     advise_on_down(uplink));
    else if (!exam->facts->wanted.count)
        findings_add(&exam->findings, FINDING_port_unused, subject,
                     SAY("The uplink %s is down, and nothing says that it should be up.", name),
                     advise_on_down(uplink));
}

static void report_verdict(struct exam *exam, const struct rd_verdict *verdict)
{
    struct subject subject = {verdict->device ? verdict->device->name : NULL,
                              verdict->port ? verdict->port->number : 0};
    bool is_examined = verdict->port && find_port(exam, verdict->port);
    g_autofree char *cards =
        verdict->kind == RD_VERDICT_TOO_FEW ? describe_idle_cards(&exam->facts->host) : NULL;

    if (verdict->port && !is_examined && exam->facts->wanted.count)
        return;
    if (verdict->kind == RD_VERDICT_DOWN && verdict->port && !is_examined)
        findings_add(&exam->findings, FINDING_port_down, subject, g_strdup(verdict->cause),
                     advise_on_down(verdict->port));
    else if (outcomes[verdict->kind].fix)
        findings_add(&exam->findings, outcomes[verdict->kind].id, subject,
                     g_strconcat(verdict->cause, cards, NULL),
                     g_strdup(outcomes[verdict->kind].fix));
}

/* The settings describe the whole host, so they do not apply to a few devices that are named. */
static void narrow(const struct exam *exam, struct rd_host *host, struct rd_good_node *node)
{
    const struct facts *facts = exam->facts;

    if (facts->wanted.count) {
        *host = (struct rd_host){.gpus = facts->host.gpus};
        for (guint i = 0; i < exam->devices->len; i++)
            *RD_LIST_APPEND(host->devices) = *(struct rd_host_device *)exam->devices->pdata[i];
    } else {
        *host = facts->host;
        host->devices.items =
            g_memdup2(host->devices.items, host->devices.count * sizeof(*host->devices.items));
        RD_EACH (expected, facts->settings.node.expect)
            *RD_LIST_APPEND(node->expect) = *expected;
    }
    if (exam->from_options.has_count || exam->from_options.has_min_rate)
        *RD_LIST_APPEND(node->expect) = exam->from_options;
}

void check_expectations(struct exam *exam)
{
    struct rd_good_node node = {0};
    struct rd_judgement judgement;
    struct rd_host host;

    narrow(exam, &host, &node);
    rd_host_judge(&host, &node, has_fault, exam, &judgement);
    EACH_PORT (it, exam) {
        if (it->port->state != RD_LINK_UNKNOWN && !rd_port_is_active(it->port))
            explain_inactive(exam, &judgement, it);
        else if (it->port->state == RD_LINK_UNKNOWN &&
                 !cause_for(&judgement, RD_VERDICT_UNKNOWN, it->port))
            find_on_port(exam, FINDING_port_unknown, it, SAY("Its state is unknown."),
                         g_strdup(outcomes[RD_VERDICT_UNKNOWN].fix));
    }
    RD_EACH_OF (rd_verdict, verdict, judgement.verdicts)
        report_verdict(exam, verdict);
    RD_EACH (device, exam->facts->host.devices) {
        const struct rd_host_port *uplink = rd_host_find_port(device, device->uplink);

        if (uplink && !device->is_ignored)
            check_uplink(exam, device, uplink);
    }
    rd_judgement_clear(&judgement);
    g_free(host.devices.items);
    g_free(node.expect.items);
}
