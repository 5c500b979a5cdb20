/* SPDX-License-Identifier: MIT */
/* Whether the host has the devices and ports that it should. */
#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/doctor/wanted.h"
#include "client/rdmactl/output/format.h"

static char *describe_idle_card(const struct rd_pci_function *card)
{
    return SAY("The card at %s has %s%s and no RDMA device.", card->address ? card->address : "?",
               card->driver ? "the driver " : "no driver", card->driver ? card->driver : "");
}

char *describe_idle_cards(const struct rd_host *host)
{
    GString *text = g_string_new(NULL);

    RD_EACH (card, host->idle_cards) {
        g_autofree char *sentence = describe_idle_card(card);

        g_string_append_printf(text, " %s", sentence);
    }
    return g_string_free(text, false);
}

/* A card with a driver may be meant for Ethernet alone, unless its like has an RDMA device. */
static bool should_have_device(const struct rd_host *host, const struct rd_pci_function *card)
{
    RD_EACH (device, host->devices)
        if (device->pci.vendor_id == card->vendor_id && device->pci.device_id == card->device_id)
            return true;
    return !card->driver;
}

static void check_idle_cards(struct exam *exam)
{
    RD_EACH (card, exam->facts->host.idle_cards)
        if (should_have_device(&exam->facts->host, card))
            findings_add(&exam->findings, FINDING_card_without_device,
                         (struct subject){.device = card->address}, describe_idle_card(card),
                         SAY("Look in 'dmesg' for why its driver failed, and power the host off "
                             "and on. If it is not meant for RDMA, add its pci_address to "
                             "'ignore'."));
}

/* NULL if there is none. The ports of one that is ignored or did not answer may not be known. */
static const struct rd_host_device *find_named(const struct rd_host *host,
                                               const struct named_port *named)
{
    RD_EACH (device, host->devices)
        if (names_port(named, device, NULL) &&
            (!named->port || device->is_ignored || rd_host_find_port(device, named->port)))
            return device;
    return NULL;
}

static void check_wanted(struct exam *exam, const struct named_port *named)
{
    const struct rd_host_device *device = find_named(&exam->facts->host, named);
    struct subject subject = {named->device, named->port};

    if (!device)
        findings_add(&exam->findings, FINDING_device_missing, subject,
                     SAY("This host has no such RDMA %s.", named->port ? "port" : "device"),
                     SAY("Compare the name with 'rdma link', and look for the card in 'lspci' "
                         "and 'dmesg'."));
    else if (device->is_ignored)
        findings_add(&exam->findings, FINDING_device_missing, subject,
                     SAY("The settings ignore this device, so it was not examined."),
                     SAY("Take it out of 'ignore', or give '--config /dev/null'."));
}

static void explain_absent(struct exam *exam, struct subject port)
{
    findings_add(&exam->findings, FINDING_device_missing, port,
                 SAY("rdmad's settings expect this port, and it is not there."),
                 SAY("Look for the card in 'lspci' and 'dmesg', or correct expected_up."));
}

/* One that is in sysfs but does not open has been reported as that. */
static bool has_vanished(const struct exam *exam, const struct port_history *history)
{
    const struct rd_host_device *device = rd_host_find_device(&exam->facts->host, history->device);
    struct rd_host_device by_name = {.name = history->device, .depth = RD_DEPTH_NAME};

    if (!history->is_missing || rd_is_ignored(&exam->facts->settings.node, &by_name))
        return false;
    if (!device || !rd_host_find_port(device, history->port))
        return !device || !device->is_ignored;
    EACH_PORT (it, exam)
        if (it->device == device && it->port->number == history->port)
            return it->history != NULL; /* another card has taken its name */
    return false;
}

static void check_vanished(struct exam *exam)
{
    RD_EACH (history, exam->facts->daemon.ports) {
        struct subject port = {history->device, history->port};

        if (!has_vanished(exam, history))
            continue;
        if (!history->was_seen)
            explain_absent(exam, port);
        else
            findings_add(&exam->findings, FINDING_device_missing, port,
                         SAY("rdmad has seen this device, and it has gone."),
                         SAY("Look for the card in 'lspci' and 'dmesg'. If it was taken away on "
                             "purpose, run 'rdmactl port reset-health %s --port %u'.",
                             shell_word(port.device), port.port));
    }
    RD_EACH (named, exam->facts->settings.expected_up) {
        struct subject port = {named->device, named->port};

        if (!find_named(&exam->facts->host, named) && !findings_rule_out(&exam->findings, port))
            explain_absent(exam, port);
    }
}

static void explain_no_device(struct exam *exam)
{
    g_autofree char *cards = describe_idle_cards(&exam->facts->host);

    if (exam->facts->host.devices.count)
        findings_add(&exam->findings, FINDING_no_device, THE_HOST,
                     SAY("No RDMA device is for jobs: each is a representor, is for management, or "
                         "is ignored.%s",
                         cards),
                     SAY("'rdmactl topology' shows them. If RoCE is turned off, see enable_roce in "
                         "'devlink dev param'."));
    else
        findings_add(&exam->findings, FINDING_no_device, THE_HOST,
                     SAY("The kernel shows no RDMA device.%s", cards),
                     SAY("Load the card's RDMA driver, as in 'modprobe mlx5_ib', and see 'dmesg'. "
                         "Without a card, 'rdma link add rxe0 type rxe netdev INTERFACE' makes a "
                         "device in software."));
}

static bool may_have_active_port(const struct exam *exam)
{
    for (guint i = 0; i < exam->devices->len; i++) {
        const struct rd_host_device *device = exam->devices->pdata[i];

        if (device->depth < RD_DEPTH_LINKS || !device->ports.count)
            return true;
    }
    EACH_PORT (it, exam)
        if (it->port->state == RD_LINK_UNKNOWN || rd_port_is_connected(it->port))
            return true;
    RD_EACH (device, exam->facts->host.devices)
        RD_EACH (port, device->ports)
            if (rd_port_is_connected(port) && is_for_pods(&exam->facts->host, device))
                return true;
    return false;
}

static bool has_functions_for_pods(const struct rd_host *host)
{
    RD_EACH (device, host->devices)
        if (is_for_pods(host, device))
            return true;
    return false;
}

void check_inventory(struct exam *exam)
{
    RD_EACH (named, exam->facts->wanted)
        check_wanted(exam, named);
    if (exam->facts->wanted.count)
        return;
    check_vanished(exam);
    if (exam->devices->len == 0 && !has_functions_for_pods(&exam->facts->host))
        return explain_no_device(exam);
    check_idle_cards(exam);
    if (!may_have_active_port(exam))
        findings_add(&exam->findings, FINDING_no_active_port, THE_HOST, SAY("No port is active."),
                     SAY("Connect one, and on Ethernet bring its interface up."));
    else if (exam->devices->len == 0)
        findings_add(&exam->findings, FINDING_not_for_jobs, THE_HOST,
                     SAY("Jobs outside a pod have no device: the cards are in switchdev mode, and "
                         "no virtual function has an address here."),
                     SAY("Give one an address, or add a subfunction. If all jobs run in pods, "
                         "ignore this finding."));
}
