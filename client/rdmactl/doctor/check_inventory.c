/* SPDX-License-Identifier: MIT */
/* Whether the host has the devices and ports that it should. */
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/doctor/facts.h"
#include "client/rdmactl/output/format.h"
#include "common/host/links.h"
#include "common/host/sample.h"

#define VENDOR_MELLANOX "0x15b3"

/* Other vendors' Ethernet cards do not say by their ids whether they have RDMA. */
static bool is_rdma_card(const char *function)
{
    g_autofree char *class = rd_file_text(function, "class");
    g_autofree char *vendor = rd_file_text(function, "vendor");

    return class && (g_str_has_prefix(class, "0x0207") || g_str_has_prefix(class, "0x0c06") ||
                     (g_str_has_prefix(class, "0x02") && g_strcmp0(vendor, VENDOR_MELLANOX) == 0));
}

/*
 * A new string with a sentence for each card that has no RDMA device. That is no finding of its
 * own, since the second member of a bond has none either.
 */
static char *describe_idle_cards(void)
{
    g_autofree char *bus = sysfs_path("bus/pci/devices");
    g_autoptr(GPtrArray) addresses = folder_names(bus);
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < addresses->len; i++) {
        g_autofree char *function = g_build_filename(bus, addresses->pdata[i], NULL);
        g_autofree char *folder = g_build_filename(function, "infiniband", NULL);
        g_autofree char *parent = rd_link_target(function, "physfn");
        g_autofree char *driver = rd_link_target(function, "driver");

        if (!parent && is_rdma_card(function) && !g_file_test(folder, G_FILE_TEST_EXISTS))
            g_string_append_printf(text, " The card at %s has %s%s and no RDMA device.",
                                   (char *)addresses->pdata[i],
                                   driver ? "the driver " : "no driver", driver ? driver : "");
    }
    return g_string_free(text, false);
}

/* One that is in sysfs but does not open has been reported as that. */
static void check_vanished(struct exam *exam)
{
    EACH_ITEM (item, member(exam->health, "items")) {
        struct subject port = subject_of(item.value);
        g_autofree char *path = sysfs_path("class/infiniband/%s/ports/%u", port.device, port.port);

        if (!member_is(item.value, "status", "missing") ||
            (g_file_test(path, G_FILE_TEST_EXISTS) && !health_of(exam, item.value)))
            continue;
        findings_add(
            &exam->findings, FINDING_device_missing, port,
            member(item.value, "since")
                ? SAY("rdmad has seen this device, and it has gone.")
                : SAY("rdmad's settings expect this port, and it is not there."),
            member(item.value, "since")
                ? SAY("Look for the card in 'lspci' and 'dmesg'. If it was taken away on "
                      "purpose, run 'rdmactl port reset-health %s --port %u'.",
                      shell_word(port.device), port.port)
                : SAY("Look for the card in 'lspci' and 'dmesg', or correct expected_up."));
    }
}

static bool is_fast_enough(const struct exam *exam, json_object *port)
{
    return (uint64_t)member_number(port, "rate_mbps") >= exam->expected_mbps;
}

static void check_rates(struct exam *exam)
{
    g_autofree char *expected = format_link_rate(exam->expected_mbps);

    EACH_ITEM (port, exam->ports) {
        if (!is_active(port.value) || is_fast_enough(exam, port.value))
            continue;

        int64_t mbps = member_number(port.value, "rate_mbps");
        g_autofree char *rate = format_link_rate(mbps);

        findings_add(
            &exam->findings, FINDING_rate_too_low, subject_of(port.value),
            SAY("It runs at %s, and %s is expected.", mbps ? rate : "an unknown rate", expected),
            SAY("Check that the cable, its modules and the switch's port are made and "
                "set for that rate."));
    }
}

static void explain_shortage(struct exam *exam, size_t count)
{
    g_autofree char *cards = describe_idle_cards();
    g_autofree char *rate = format_link_rate(exam->expected_mbps);
    g_autofree char *expected = format_count(exam->expected_ports, "working port");

    findings_add(
        &exam->findings, FINDING_too_few_ports, THE_HOST,
        SAY("Expected %s%s%s, and found %zu.%s", expected, exam->expected_mbps ? " at " : "",
            exam->expected_mbps ? rate : "", count, cards),
        SAY("See to the ports that are down, slow or at fault. If one is not listed at all, look "
            "for its card in 'lspci' and 'dmesg'."));
}

static void explain_no_device(struct exam *exam)
{
    g_autofree char *cards = describe_idle_cards();

    findings_add(&exam->findings, FINDING_no_device, THE_HOST,
                 SAY("The kernel shows no RDMA device.%s", cards),
                 SAY("Load the card's RDMA driver, as in 'modprobe mlx5_ib', and see 'dmesg'. "
                     "Without a card, 'rdma link add rxe0 type rxe netdev INTERFACE' makes a "
                     "device in software."));
}

void check_inventory(struct exam *exam, const GPtrArray *devices)
{
    size_t active = 0, fast = 0;

    EACH_ITEM (port, exam->ports) {
        active += is_active(port.value);
        fast += is_usable(exam, port.value) && is_fast_enough(exam, port.value);
    }

    bool is_short = fast < (size_t)exam->expected_ports;

    if (is_short)
        explain_shortage(exam, fast);
    /* Where enough ports are fast, the slow ones are for something else. */
    if (is_short || !exam->expected_ports)
        check_rates(exam);
    if (exam->wanted)
        return;
    check_vanished(exam);
    if (devices->len == 0)
        explain_no_device(exam);
    else if (active == 0 && !exam->is_incomplete)
        findings_add(&exam->findings, FINDING_no_active_port, THE_HOST, SAY("No port is active."),
                     SAY("Connect one, and on Ethernet bring its interface up."));
}
