/* SPDX-License-Identifier: MIT */
/* Opens a device as a job would, and reads its PCIe link and its ports. */
#include "client/rdmactl/doctor/facts.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <unistd.h>

#include "common/host/links.h"
#include "common/host/sample.h"

/* Up to this rate a lane spends two bits in ten on its code, and above it two in 130. */
#define FASTEST_8B10B_GTS 5

char *sysfs_path(const char *format, ...)
{
    const char *root = g_getenv("SYSFS_PATH");
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *rest = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_build_filename(root ? root : "/sys", rest, NULL);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *folder_names(const char *path)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

    for (const char *name; folder && (name = g_dir_read_name(folder));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    return names;
}

/* A new string, or NULL if the kernel offers the device to no program. */
static char *node_of(const char *device)
{
    g_autofree char *class = sysfs_path("class/infiniband_verbs");
    g_autoptr(GPtrArray) nodes = folder_names(class);

    for (guint i = 0; i < nodes->len; i++) {
        g_autofree char *folder = g_build_filename(class, nodes->pdata[i], NULL);
        g_autofree char *owner = rd_file_text(folder, "ibdev");

        if (g_strcmp0(owner, device) == 0)
            return g_build_filename("/dev/infiniband", nodes->pdata[i], NULL);
    }
    return NULL;
}

/* libibverbs leaves a device out of its list for a missing node as for a missing provider. */
static enum access try_node(const char *node, json_object *facts)
{
    int fd = open(node, O_RDWR | O_CLOEXEC);
    int number = errno;

    if (fd >= 0) {
        close(fd);
        return ACCESS_OK;
    }
    put_number(facts, "errno", number);
    if (number == ENOENT)
        return ACCESS_NO_NODE;
    return number == EACCES || number == EPERM ? ACCESS_DENIED : ACCESS_FAILED;
}

static enum access open_device(const char *name, json_object *facts, struct ibv_context **verbs)
{
    g_autofree char *node = node_of(name);
    enum access access = node ? try_node(node, facts) : ACCESS_NO_NODE;

    put_text(facts, "node", node);
    if (access != ACCESS_OK)
        return access;

    struct ibv_device **list = ibv_get_device_list(NULL);

    if (!list) {
        put_number(facts, "errno", errno);
        return ACCESS_FAILED;
    }
    access = ACCESS_NO_PROVIDER;
    for (struct ibv_device **device = list; *device; device++) {
        if (strcmp(ibv_get_device_name(*device), name) != 0)
            continue;
        *verbs = ibv_open_device(*device);
        put_number(facts, "errno", errno);
        access = *verbs ? ACCESS_OK : ACCESS_FAILED;
    }
    ibv_free_device_list(list);
    return access;
}

/* Notes a link such as "16 GT/s x8", and returns its Mbit/s each way, or 0 if it is unknown. */
static int64_t read_link(const char *function, const char *which, json_object *pcie,
                         const char *key)
{
    g_autofree char *speed_file = g_strconcat(which, "_link_speed", NULL);
    g_autofree char *width_file = g_strconcat(which, "_link_width", NULL);
    g_autofree char *speed = rd_file_text(function, speed_file);
    double gts = speed ? g_ascii_strtod(speed, NULL) : 0;
    uint64_t lanes = 0;

    if (!rd_file_number(function, width_file, &lanes) || lanes == 0 || !(gts > 0))
        return 0;

    g_autofree char *link = g_strdup_printf("%g GT/s x%u", gts, (unsigned)lanes);
    double payload = gts <= FASTEST_8B10B_GTS ? 8.0 / 10 : 128.0 / 130;

    put_text(pcie, key, link);
    return (int64_t)(gts * 1000 * payload * (double)lanes);
}

static json_object *pcie_facts(const char *device_path)
{
    /* A virtual function has no link but its physical function's. */
    g_autofree char *parent = rd_link_target(device_path, "device/physfn");
    g_autofree char *function =
        g_build_filename(device_path, parent ? "device/physfn" : "device", NULL);
    json_object *pcie = json_object_new_object();

    put_number(pcie, "mbps", read_link(function, "current", pcie, "link"));
    read_link(function, "max", pcie, "best_link");
    return pcie;
}

static json_object *watch_ports(const struct device_question *question, const char *device_path,
                                struct ibv_context *verbs)
{
    g_autofree char *folder = g_build_filename(device_path, "ports", NULL);
    g_autoptr(GPtrArray) numbers = folder_names(folder);
    g_autofree struct rd_sample *earlier = g_new0(struct rd_sample, numbers->len);
    json_object *ports = json_object_new_array();

    for (guint i = 0; i < numbers->len && question->watch_seconds > 0; i++) {
        g_autofree char *path = g_build_filename(folder, numbers->pdata[i], NULL);

        rd_sample_read(path, &earlier[i]);
    }
    g_usleep((gulong)(question->watch_seconds * G_USEC_PER_SEC));
    for (guint i = 0; i < numbers->len; i++) {
        uint32_t port = g_ascii_strtoull(numbers->pdata[i], NULL, 10);

        json_object_array_add(ports, port_facts(question->name, port, verbs, &earlier[i]));
        rd_sample_clear(&earlier[i]);
    }
    return ports;
}

json_object *device_facts(const void *question)
{
    const char *name = ((const struct device_question *)question)->name;
    g_autofree char *path = sysfs_path("class/infiniband/%s", name);
    g_autofree char *driver = rd_link_target(path, "device/driver");
    json_object *facts = json_object_new_object();
    struct ibv_context *verbs = NULL;

    put_number(facts, "access", open_device(name, facts, &verbs));
    put_text(facts, "driver", driver);
    json_object_object_add(facts, "pcie", pcie_facts(path));
    json_object_object_add(facts, "ports", watch_ports(question, path, verbs));
    if (verbs)
        ibv_close_device(verbs);
    return facts;
}
