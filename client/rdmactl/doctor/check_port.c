/* SPDX-License-Identifier: MIT */
/* What is wrong with a port as it stands: its link, GID, MTU and PCIe slot. */
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/output/format.h"
#include "common/host/gid_rank.h"

enum {
    /* What the kernel leaves for headers when it derives a RoCE port's MTU from its interface's. */
    ROCE_HEADER_BYTES = 96,
};

static const char *netdev_of(json_object *port)
{
    return member(port, "netdev") ? member_text(port, "netdev") : "INTERFACE";
}

/* The daemon knows better than the counters, since an admin can tell it that a port is retired. */
static bool is_expected_up(const struct exam *exam, json_object *port)
{
    json_object *health = health_of(exam, port);

    if (exam->wanted)
        return true;
    return health ? member_true(health, "expected_up") : member_true(port, "was_up");
}

static void check_inactive(struct exam *exam, json_object *port)
{
    bool is_infiniband = member_is(port, "protocol", "infiniband");
    const char *state = member_text(port, "state");

    if (is_infiniband && member_true(port, "is_link_up") && !member_is(port, "state", "down"))
        findings_add(&exam->findings, FINDING_no_subnet_manager, subject_of(port),
                     SAY("The link is up, but no subnet manager has made the port active: it is in "
                         "the state %s.",
                         state),
                     SAY("Start opensm on one host of the fabric, or enable a switch's manager. "
                         "'sminfo' shows whether one runs."));
    else if (!is_expected_up(exam, port))
        findings_add(&exam->findings, FINDING_port_unused, subject_of(port),
                     SAY("It is %s, and nothing says that it should be up.", state),
                     SAY("If it should, name it on the command line, or give --expect-ports."));
    else
        findings_add(&exam->findings, FINDING_port_down, subject_of(port),
                     SAY("It is %s, and %s.", state,
                         exam->wanted || health_of(exam, port) ? "is expected up" : "has been up"),
                     is_infiniband ? SAY("Check the cable, its modules and the switch's port.")
                                   : SAY("Run 'ip link set %s up', and check the cable, its "
                                         "modules and the switch's port.",
                                         shell_word(netdev_of(port))));
}

static void check_gid(struct exam *exam, json_object *port)
{
    enum rd_gid_rank rank = member_number(port, "gid_rank");

    if (rank == RD_GID_NO_RANK)
        findings_add(&exam->findings, FINDING_no_gid, subject_of(port),
                     SAY("It has no GID here, so no QP can connect through it."),
                     SAY("Give it an address: 'ip address add ADDRESS/PREFIX dev %s'. A container "
                         "sees only the GIDs of its own interfaces.",
                         shell_word(netdev_of(port))));
    else if (rank > RD_GID_ROUTABLE_IPV6)
        findings_add(&exam->findings, FINDING_no_routable_gid, subject_of(port),
                     SAY("Its best GID, at index %s, reaches only its own segment. %s",
                         member_text(port, "gid_index"), rd_gid_rank_reason(rank)),
                     rank == RD_GID_ADDRESSED_V1
                         ? SAY("Enable RoCE v2 in the driver or the firmware, if the card has it.")
                         : SAY("Give it an address: 'ip address add ADDRESS/PREFIX dev %s'.",
                               shell_word(netdev_of(port))));
}

static void check_mtu(struct exam *exam, json_object *port)
{
    int rdma = (int)member_number(port, "active_mtu");
    int netdev = (int)member_number(port, "netdev_mtu");

    if (!rdma || !netdev)
        return;
    if (netdev < rdma + ROCE_HEADER_BYTES)
        findings_add(&exam->findings, FINDING_netdev_mtu_too_small, subject_of(port),
                     SAY("Its RDMA MTU is %d, but %s has an MTU of %d. Small messages will pass, "
                         "and large ones may time out.",
                         rdma, netdev_of(port), netdev),
                     SAY("Run 'ip link set %s mtu %d', and allow as much on the switches.",
                         shell_word(netdev_of(port)), rdma + ROCE_HEADER_BYTES));
    else if (netdev >= 2 * rdma + ROCE_HEADER_BYTES && rdma < member_number(port, "max_mtu"))
        findings_add(&exam->findings, FINDING_rdma_mtu_too_small, subject_of(port),
                     SAY("Its RDMA MTU is only %d, although %s has an MTU of %d. A peer that uses "
                         "more will fail.",
                         rdma, netdev_of(port), netdev),
                     SAY("Give the same MTU to each interface below %s, such as the members of a "
                         "bond, or the physical function of a virtual one.",
                         netdev_of(port)));
}

static void check_pcie(struct exam *exam, json_object *port, json_object *pcie)
{
    int64_t mbps = member_number(pcie, "mbps");
    const char *link = member_text(pcie, "link");

    if (mbps == 0 || mbps >= member_number(port, "rate_mbps"))
        return;

    g_autofree char *carried = format_link_rate(mbps);
    g_autofree char *rate = format_link_rate(member_number(port, "rate_mbps"));

    findings_add(
        &exam->findings, FINDING_pcie_too_slow, subject_of(port),
        SAY("Its PCIe link, %s, carries at most %s of the port's %s.", link, carried, rate),
        member(pcie, "best_link") && !member_is(pcie, "best_link", link)
            ? SAY("The card can do %s. Reseat it, move it to such a slot, or check the "
                  "slot's settings in the BIOS.",
                  member_text(pcie, "best_link"))
            : SAY("The card can do no more on one link. If it has a second, as with "
                  "Socket Direct, use both of its devices."));
}

void check_port(struct exam *exam, json_object *port, json_object *pcie)
{
    if (!is_active(port)) {
        check_inactive(exam, port);
        return;
    }
    if (member_is(port, "protocol", "roce")) {
        check_gid(exam, port);
        check_mtu(exam, port);
    }
    check_pcie(exam, port, pcie);
}
