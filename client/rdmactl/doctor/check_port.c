/* SPDX-License-Identifier: MIT */
/* What is wrong with an active port as it stands: its GID, P_Key, MTU, bond and PCIe path. */
#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/output/format.h"
#include "common/host/choice.h"
#include "common/host/pci.h"
#include "protocol/format.h"

enum {
    /* What the kernel leaves for headers when it derives a RoCE port's MTU from its interface's. */
    ROCE_HEADER_BYTES = 96,
};

static void check_choice(struct exam *exam, const struct exam_port *it)
{
    enum rd_gid_rank rank = rd_host_gid_rank(it->port, it->gid);
    unsigned int count = 0;

    RD_EACH (gid, it->port->gids)
        count += !gid->is_foreign && !gid->is_deprecated && rd_host_gid_rank(it->port, gid) == rank;
    if (count > 1 && !it->is_named_by_upper)
        find_on_port(exam, FINDING_several_addresses, it,
                     SAY("It has %u routable addresses, and %s on %s was chosen as the first.",
                         count, rd_format_gid(&it->gid->gid).text, interface_word(netdev_of(it))),
                     SAY("If jobs should use another, name its interface on the command line."));
}

static void check_gid(struct exam *exam, const struct exam_port *it)
{
    enum rd_gid_rank rank = rd_host_gid_rank(it->port, it->gid);
    const char *netdev = interface_word(netdev_of(it));

    if (rank > RD_GID_ROUTABLE_IPV6 && rd_has_unread_gids(it->device, it->port))
        find_on_port(exam, FINDING_port_unknown, it,
                     SAY("Whether it has a routable GID is unknown."),
                     SAY("See the files that are listed as unknown."));
    else if (!it->gid)
        find_on_port(exam, FINDING_no_gid, it,
                     SAY("It has no GID here, so no QP can connect through it."),
                     SAY("Give it an address: 'ip address add ADDRESS/PREFIX dev %s'. A container "
                         "may see only the GIDs of its own interfaces.",
                         netdev));
    else if (it->gid->is_foreign)
        find_on_port(exam, FINDING_gid_not_local, it,
                     SAY("Its GID at index %u belongs to %s of another network namespace, so "
                         "rdma_cm cannot use it from here.",
                         it->gid->index, netdev),
                     SAY("Give the container an interface on this port, such as a macvlan or a "
                         "virtual function, or run it in the host's network."));
    else if (rank > RD_GID_ROUTABLE_IPV6)
        find_on_port(
            exam, FINDING_no_routable_gid, it,
            SAY("Its best GID, at index %u, reaches only its own segment. %s", it->gid->index,
                rd_gid_rank_reason(rank)),
            rank == RD_GID_ADDRESSED_V1
                ? SAY("Enable RoCE v2 in the driver or the firmware, if the card has it.")
                : SAY("Give it an address: 'ip address add ADDRESS/PREFIX dev %s'.", netdev));
    else
        check_choice(exam, it);
}

static void check_pkey(struct exam *exam, const struct exam_port *it)
{
    const uint16_t *keys = it->port->pkeys.items;
    size_t count = it->port->pkeys.count;

    if (count && !(keys[rd_choose_pkey(keys, count)] & RD_PKEY_FULL_MEMBER))
        find_on_port(exam, FINDING_limited_pkey, it,
                     SAY("It is a full member of no partition, so it cannot talk to the ports "
                         "that are limited members too."),
                     SAY("Make it a full member in the subnet manager, as in opensm's "
                         "partitions.conf."));
}

static void check_mtu(struct exam *exam, const struct exam_port *it)
{
    uint32_t rdma = it->port->active_mtu, netdev = netdev_mtu_of(it);

    if (!rdma || !netdev)
        return;
    if (netdev < rdma + ROCE_HEADER_BYTES)
        find_on_port(exam, FINDING_netdev_mtu_too_small, it,
                     SAY("Its RDMA MTU is %u, but %s has an MTU of %u. Small messages will pass, "
                         "and large ones may time out.",
                         rdma, netdev_of(it), netdev),
                     SAY("Run 'ip link set %s mtu %u', and allow as much on the switches.",
                         shell_word(netdev_of(it)), rdma + ROCE_HEADER_BYTES));
    else if (netdev >= 2 * rdma + ROCE_HEADER_BYTES && rdma < it->port->max_mtu)
        find_on_port(exam, FINDING_rdma_mtu_too_small, it,
                     SAY("Its RDMA MTU is only %u, although %s has an MTU of %u. A peer that uses "
                         "more will fail.",
                         rdma, netdev_of(it), netdev),
                     SAY("Give the same MTU to each interface below %s, such as the members of a "
                         "bond, or the physical function of a virtual one.",
                         netdev_of(it)));
}

static void check_bond(struct exam *exam, const struct exam_port *it)
{
    g_autoptr(GString) down = g_string_new(NULL);
    g_autofree char *rate = format_link_rate(rd_port_rate(it->port));

    RD_EACH (member, it->port->bond.members)
        if (member->is_up == RD_NO)
            g_string_append_printf(down, "%s%s", down->len ? ", " : "", member->name);
    if (down->len)
        find_on_port(exam, FINDING_bond_member_down, it,
                     SAY("Its bond %s has lost %s, and carries %s.",
                         interface_word(it->port->bond.name), down->str, rate),
                     SAY("Check that member's cable, its modules, and the switch's port and its "
                         "LACP settings."));
}

static char *advise_on_pcie(const struct rd_pci_function *function, const struct rd_pci_hop *slow)
{
    const struct rd_pci_link *best = &slow->best_link;

    if (slow != &function->path.items[function->path.count - 1])
        return SAY("That link is above the card. Reseat the riser or the cable of its PCIe switch, "
                   "and check the settings in the BIOS.");
    if (rd_pci_link_mbps(best) > rd_pci_link_mbps(&slow->link))
        return SAY("The card can do %g GT/s x%u. Reseat it, move it to such a slot, or check the "
                   "slot's settings in the BIOS.",
                   best->speed_mts / 1e3, best->lanes);
    return SAY("The card can do no more on one link. If it has a second, as with Socket Direct, "
               "connect that too.");
}

/*
 * Traffic with a GPU turns round in the switch that the two share. A link above that may be slower
 * by design, as is a ConnectX-8's to a CPU with PCIe 5, and counts only if it is below its best.
 */
static const struct rd_pci_hop *find_bottleneck(const struct rd_host *host,
                                                const struct rd_pci_function *card)
{
    const struct rd_pci_function *gpu = rd_gpu_on_switch(host, card);
    const struct rd_pci_hop *slow = rd_pci_bottleneck(card);
    size_t shared = gpu ? rd_pci_shared_hops(card, gpu) : 0;
    struct rd_pci_function below = *card;

    if (!slow || slow == card->path.items || slow >= card->path.items + shared ||
        rd_pci_link_mbps(&slow->link) !=
            MIN(rd_pci_link_mbps(&slow->best_link), rd_pci_link_mbps(&slow[-1].best_link)))
        return slow;
    below.path.items += shared;
    below.path.count -= shared;
    return rd_pci_bottleneck(&below);
}

/* Each half of a Socket Direct card has to carry half of the port. */
static void check_pcie(struct exam *exam, const struct exam_port *it)
{
    const struct rd_pci_hop *slow = find_bottleneck(&exam->facts->host, &it->device->pci);
    bool is_half = rd_host_sibling(&exam->facts->host, it->device) != NULL;
    uint64_t mbps = slow ? rd_pci_link_mbps(&slow->link) : 0;

    if (!slow || mbps * (is_half ? 2 : 1) >= rd_port_rate(it->port))
        return;

    g_autofree char *carried = format_link_rate(mbps);
    g_autofree char *rate = format_link_rate(rd_port_rate(it->port));

    find_on_port(exam, FINDING_pcie_too_slow, it,
                 SAY("The PCIe link of %s, %g GT/s x%u, carries at most %s of the port's %s%s.",
                     slow->address, slow->link.speed_mts / 1e3, slow->link.lanes, carried, rate,
                     is_half ? ", which is less than its half" : ""),
                 advise_on_pcie(&it->device->pci, slow));
}

void check_port(struct exam *exam, const struct exam_port *it)
{
    if (it->port->protocol == RD_PROTOCOL_ROCE) {
        check_gid(exam, it);
        check_mtu(exam, it);
    }
    check_pkey(exam, it);
    check_bond(exam, it);
    check_pcie(exam, it);
}
