/* SPDX-License-Identifier: MIT */
/* Compares each card with those that are like it. */
#include "common/host/peers.h"

#include "common/host/pci.h"

#include <string.h>

/* A link that trains badly loses half its rate. Several at a quarter are another network. */
#define OTHER_NETWORK_RATIO 4

struct comparison {
    struct rd_judgement *judgement;
    const struct rd_judged_port *it;
    GPtrArray *peers; /* struct rd_judged_port: those like it, and itself */
};

/* 0 if it is unknown. */
typedef uint64_t measure_fn(const struct rd_judged_port *it);

struct standard {
    const struct rd_judged_port *example; /* NULL if the port is up to it */
    unsigned int count;                   /* of the peers that are better */
    unsigned int as_bad;                  /* of those that measure as the port does, with itself */
};

static const char *function_of(const struct rd_host_device *device)
{
    return device->pci.address ? strrchr(device->pci.address, '.') : NULL;
}

bool rd_same_place(const struct rd_judged_port *one, const struct rd_judged_port *other)
{
    return rd_same_model(one->device, other->device) &&
           one->port->protocol == other->port->protocol &&
           one->port->number == other->port->number &&
           g_strcmp0(function_of(one->device), function_of(other->device)) == 0;
}

/* The port falls short if two of its peers are better, or its only one is. */
static struct standard standard_of(const struct comparison *comparison, measure_fn *measure)
{
    uint64_t own = measure(comparison->it);
    struct standard standard = {0};
    unsigned int worse = 0;

    for (guint i = 0; own && i < comparison->peers->len; i++) {
        const struct rd_judged_port *peer = comparison->peers->pdata[i];
        uint64_t value = measure(peer);

        standard.as_bad += value == own;
        standard.count += value > own;
        worse += value && value < own;
        if (value > own && (!standard.example || value < measure(standard.example)))
            standard.example = peer;
    }
    if (standard.count < MIN(2, standard.as_bad + worse))
        standard.example = NULL;
    return standard;
}

static uint64_t measure_state(const struct rd_judged_port *it)
{
    return it->port->state == RD_LINK_UNKNOWN ? 0 : 1 + rd_port_is_active(it->port);
}

/* A bond's rate depends on its members, which are judged as such. */
static uint64_t measure_rate(const struct rd_judged_port *it)
{
    uint32_t rate = it->port->bond.name ? 0 : it->port->rate_mbps;

    RD_EACH (member, it->port->bond.members)
        rate = MAX(rate, member->rate_mbps);
    return rd_port_is_active(it->port) ? rate : 0;
}

static uint64_t measure_pcie(const struct rd_judged_port *it)
{
    const struct rd_pci_hop *hop = rd_pci_bottleneck(&it->device->pci);

    return hop ? rd_pci_link_mbps(&hop->link) : 0;
}

/* One port up and one down is as likely a spare as a fault, so it takes two that are up. */
static void compare_state(const struct comparison *comparison)
{
    struct standard standard = standard_of(comparison, measure_state);
    const struct rd_judged_port *it = comparison->it;

    if (standard.example && standard.count >= 2)
        rd_verdict_add(comparison->judgement, RD_VERDICT_PEER_DOWN, it->device, it->port,
                       "It is %s, while %u ports like it, such as %s/%u, are active.",
                       rd_name_of(rd_link_states, it->port->state), standard.count,
                       standard.example->device->name, standard.example->port->number);
}

static void compare_rate(const struct comparison *comparison)
{
    struct standard standard = standard_of(comparison, measure_rate);
    const struct rd_judged_port *it = comparison->it, *example = standard.example;

    if (!example || (standard.as_bad > 1 && it->port->lanes >= example->port->lanes &&
                     measure_rate(it) * OTHER_NETWORK_RATIO <= measure_rate(example)))
        return;
    rd_verdict_add(comparison->judgement, RD_VERDICT_PEER_SLOWER, it->device, it->port,
                   "It runs at %g Gbit/s (%uX), while %s/%u, which is like it, runs at %g Gbit/s "
                   "(%uX).",
                   (double)measure_rate(it) / 1e3, it->port->lanes, example->device->name,
                   example->port->number, (double)measure_rate(example) / 1e3,
                   example->port->lanes);
}

static void compare_pcie(const struct comparison *comparison)
{
    const struct rd_judged_port *example = standard_of(comparison, measure_pcie).example;
    const struct rd_host_device *device = comparison->it->device;

    if (!example || !rd_port_is_active(comparison->it->port) ||
        measure_rate(comparison->it) < measure_rate(example))
        return;

    const struct rd_pci_hop *own = rd_pci_bottleneck(&device->pci);
    const struct rd_pci_hop *other = rd_pci_bottleneck(&example->device->pci);

    rd_verdict_add(comparison->judgement, RD_VERDICT_PEER_PCIE, device, NULL,
                   "Its PCIe path narrows to %g GT/s x%u at %s, while %s, which is like it, has "
                   "%g GT/s x%u.",
                   own->link.speed_mts / 1e3, own->link.lanes, own->address, example->device->name,
                   other->link.speed_mts / 1e3, other->link.lanes);
}

static bool shares_firmware_image(const struct rd_host_device *one,
                                  const struct rd_host_device *other)
{
    return other->role == RD_DEVICE_CARD && !other->is_ignored && other->firmware &&
           rd_same_model(one, other);
}

static unsigned int count_version(const GPtrArray *cards, const char *version)
{
    unsigned int count = 0;

    for (guint i = 0; i < cards->len; i++)
        count += g_str_equal(((const struct rd_host_device *)cards->pdata[i])->firmware, version);
    return count;
}

/* The usual version is the most common one, or of two as common the newer. */
static void compare_firmware(const struct rd_host *host, const struct rd_host_device *device,
                             struct rd_judgement *judgement)
{
    g_autoptr(GPtrArray) cards = g_ptr_array_new();
    g_autoptr(GHashTable) counted = g_hash_table_new(g_str_hash, g_str_equal);
    const struct rd_host_device *usual = device;
    unsigned int most = 0;

    RD_EACH (other, host->devices) {
        if (shares_firmware_image(device, other))
            g_ptr_array_add(cards, other);
    }
    for (guint i = 0; i < cards->len; i++) {
        const struct rd_host_device *card = cards->pdata[i];
        unsigned int count =
            g_hash_table_add(counted, card->firmware) ? count_version(cards, card->firmware) : 0;

        if (count > most || (count == most && strverscmp(card->firmware, usual->firmware) > 0)) {
            usual = card;
            most = count;
        }
    }
    if (!g_str_equal(usual->firmware, device->firmware))
        rd_verdict_add(judgement, RD_VERDICT_PEER_FIRMWARE, device, NULL,
                       "It has firmware %s, while %s, of the same model, has %s.", device->firmware,
                       usual->name, usual->firmware);
}

/* What an expectation counts is not like what it leaves out, nor a GPU's card like the others. */
static void find_peers(struct comparison *comparison, const bool *is_at_gpu)
{
    const struct rd_judged_port *first = (void *)comparison->judgement->ports->data;
    const struct rd_judged_port *it = comparison->it;

    RD_EACH_OF (rd_judged_port, peer, comparison->judgement->ports) {
        if (peer->device->role == RD_DEVICE_CARD && peer->expectation == it->expectation &&
            is_at_gpu[peer - first] == is_at_gpu[it - first] && rd_same_place(it, peer))
            g_ptr_array_add(comparison->peers, peer);
    }
}

void rd_compare_peers(const struct rd_host *host, struct rd_judgement *judgement)
{
    g_autofree bool *is_at_gpu = g_new0(bool, judgement->ports->len);
    size_t count = 0;

    RD_EACH_OF (rd_judged_port, it, judgement->ports)
        is_at_gpu[count++] = rd_gpu_on_switch(host, &it->device->pci) != NULL;
    RD_EACH_OF (rd_judged_port, it, judgement->ports) {
        /* Software devices have no model, and take their rate from any interface. */
        if (it->device->role != RD_DEVICE_CARD || !it->device->pci.address)
            continue;

        g_autoptr(GPtrArray) peers = g_ptr_array_new();
        struct comparison comparison = {judgement, it, peers};

        find_peers(&comparison, is_at_gpu);
        if (!it->is_at_fault) {
            compare_state(&comparison);
            compare_rate(&comparison);
        }
        compare_pcie(&comparison);
        if (it->device->firmware && it->device->board_id)
            compare_firmware(host, it->device, judgement);
    }
}
