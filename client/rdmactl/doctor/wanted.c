/* SPDX-License-Identifier: MIT */
/* The devices and ports that the command line names. */
#include <string.h>

#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/doctor/facts.h"
#include "common/host/links.h"
#include "common/host/sample.h"
#include "protocol/format.h"

char *parse_wanted(const char *text, uint32_t *port)
{
    const char *slash = strchrnul(text, '/');
    guint64 number = 0;

    *port = 0;
    if (slash == text ||
        (*slash && !g_ascii_string_to_unsigned(slash + 1, 10, 1, UINT8_MAX, &number, NULL)))
        return NULL;
    *port = number;
    return g_strndup(text, slash - text);
}

static bool has_guid(const char *path, const char *text)
{
    g_autofree char *own_text = rd_file_text(path, "node_guid");
    uint64_t guid, own;

    return rd_parse_guid(text, &guid) && own_text && rd_parse_guid(own_text, &own) && guid == own;
}

static bool has_netdev(const char *path, const char *text)
{
    g_autofree char *folder = g_build_filename(path, "device/net", NULL);
    g_autoptr(GPtrArray) netdevs = folder_names(folder);
    g_autofree char *parent = rd_file_text(path, "parent");

    return g_strcmp0(parent, text) == 0 ||
           g_ptr_array_find_with_equal_func(netdevs, text, g_str_equal, NULL);
}

/* The kernel answers all of this from memory, so it needs no probe. */
static bool goes_by(const char *device, const char *text)
{
    g_autofree char *path = sysfs_path("class/infiniband/%s", device);
    g_autofree char *address = rd_pci_address_of(path);
    g_autofree char *with_domain = g_strconcat("0000:", text, NULL);

    if (address &&
        (!g_ascii_strcasecmp(address, text) || !g_ascii_strcasecmp(address, with_domain)))
        return true;
    return strcmp(device, text) == 0 || has_guid(path, text) || has_netdev(path, text);
}

static bool takes_in(json_object *wanted, struct subject subject)
{
    uint32_t port;
    g_autofree char *name = parse_wanted(json_object_get_string(wanted), &port);

    return (!port || !subject.port || port == subject.port) && goes_by(subject.device, name);
}

bool is_wanted(const struct exam *exam, struct subject subject)
{
    EACH_ITEM (wanted, exam->wanted)
        if (takes_in(wanted.value, subject))
            return true;
    return !exam->wanted;
}

static bool is_present(const GPtrArray *devices, const char *name, uint32_t port)
{
    for (guint i = 0; i < devices->len; i++) {
        const char *device = devices->pdata[i];
        g_autofree char *path = sysfs_path("class/infiniband/%s/ports/%u", device, port);

        if (goes_by(device, name) && (!port || g_file_test(path, G_FILE_TEST_IS_DIR)))
            return true;
    }
    return false;
}

void check_wanted_devices(struct exam *exam, const GPtrArray *devices)
{
    EACH_ITEM (wanted, exam->wanted) {
        uint32_t port;
        g_autofree char *name = parse_wanted(json_object_get_string(wanted.value), &port);

        if (!is_present(devices, name, port))
            findings_add(&exam->findings, FINDING_device_missing, (struct subject){name, port},
                         SAY("This host has no such RDMA %s.", port ? "port" : "device"),
                         SAY("Compare the name with 'rdma link', and look for the card in 'lspci' "
                             "and 'dmesg'."));
    }
}
