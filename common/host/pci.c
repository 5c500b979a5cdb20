/* SPDX-License-Identifier: MIT */
/* PCI functions, the bridges above them, and how far two are apart. */
#include "common/host/pci.h"

#include "common/host/sysfs.h"

#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdlib.h>
#include <unistd.h>

/* Up to this rate a lane spends two bits in ten on its code, and above it two in 130. */
#define FASTEST_8B10B_MTS 5000
#define FIRST_GENERATION_MTS 2500
#define MAX_GTS 1024
#define MAX_LANES 63
#define MAX_HOPS 64
#define MAX_CAPABILITIES ((PCI_CFG_SPACE_EXP_SIZE - PCI_CFG_SPACE_SIZE) / 8)

void rd_pci_read_ids(const char *folder, struct rd_pci_function *function,
                     struct rd_host_unknowns *gaps)
{
    struct rd_source source = {folder, gaps, false};
    uint64_t node;

    function->vendor_id = rd_source_figure(&source, "vendor", UINT16_MAX);
    function->device_id = rd_source_figure(&source, "device", UINT16_MAX);
    if (rd_source_number(&source, "numa_node", UINT16_MAX, &node))
        RD_SET(function, numa_node, node);
}

/* The speed reads "16.0 GT/s PCIe", or "Unknown" as for many virtual devices. */
static struct rd_pci_link read_link(const struct rd_source *source, const char *speed_file,
                                    const char *width_file)
{
    g_autofree char *speed = rd_source_text(source, speed_file);
    double gts = speed ? g_ascii_strtod(speed, NULL) : 0;

    if (gts >= 1 && gts <= MAX_GTS)
        return (struct rd_pci_link){.speed_mts = (uint32_t)(gts * 1000),
                                    .lanes = rd_source_figure(source, width_file, MAX_LANES)};
    if (speed && !g_str_has_prefix(speed, "Unknown"))
        rd_source_note(source, speed_file, "It reads \"%s\".", speed);
    return (struct rd_pci_link){0};
}

static bool read_word(int config, uint32_t offset, uint32_t *word)
{
    bool is_whole = pread(config, word, sizeof(*word), offset) == sizeof(*word);

    *word = GUINT32_FROM_LE(*word);
    return is_whole;
}

/* Without CAP_SYS_ADMIN the file ends before the extended capabilities. */
static enum rd_answer find_redirection(int config)
{
    uint32_t at = PCI_CFG_SPACE_SIZE, word = 0;

    for (int i = 0; i < MAX_CAPABILITIES && at >= PCI_CFG_SPACE_SIZE; i++) {
        if (!read_word(config, at, &word) || word == UINT32_MAX)
            return RD_UNKNOWN;
        if (PCI_EXT_CAP_ID(word) == PCI_EXT_CAP_ID_ACS) {
            if (!read_word(config, at + PCI_ACS_CAP, &word))
                return RD_UNKNOWN;
            return word >> 16 & (PCI_ACS_RR | PCI_ACS_CR) ? RD_YES : RD_NO;
        }
        at = PCI_EXT_CAP_NEXT(word);
    }
    return RD_NO;
}

static enum rd_answer read_redirection(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "config", NULL);
    int config = open(path, O_RDONLY | O_CLOEXEC);

    if (config < 0)
        return RD_UNKNOWN;

    enum rd_answer answer = find_redirection(config);

    close(config);
    return answer;
}

static void read_hop(const char *folder, bool is_bridge, struct rd_pci_hop *hop,
                     struct rd_host_unknowns *gaps)
{
    struct rd_source source = {folder, gaps, false};

    hop->address = g_path_get_basename(folder);
    hop->link = read_link(&source, "current_link_speed", "current_link_width");
    hop->best_link = read_link(&source, "max_link_speed", "max_link_width");
    hop->redirects = is_bridge ? read_redirection(folder) : RD_NO;
}

/* A function's real folder is such as /sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0. */
void rd_pci_read_path(const char *folder, struct rd_pci_function *function,
                      struct rd_host_unknowns *gaps)
{
    g_autofree char *real = realpath(folder, NULL);
    g_auto(GStrv) parts = g_strsplit(real ? real : "", "/", -1);
    g_autoptr(GString) walked = g_string_new(NULL);

    for (char **part = parts; *part; part++) {
        g_string_append_printf(walked, "%s/", *part);
        if (!function->root && g_pattern_match_simple("pci*:??", *part))
            function->root = g_strdup(*part);
        else if (g_pattern_match_simple("*:??:??.?", *part) && function->path.count < MAX_HOPS)
            read_hop(walked->str, part[1] != NULL, RD_LIST_APPEND(function->path), gaps);
    }
    function->iommu = rd_source_text(&(struct rd_source){folder, gaps, false}, "iommu_group/type");
}

uint64_t rd_pci_link_mbps(const struct rd_pci_link *link)
{
    uint64_t raw = (uint64_t)link->speed_mts * link->lanes;

    return link->speed_mts <= FASTEST_8B10B_MTS ? raw * 8 / 10 : raw * 128 / 130;
}

/* A hypervisor's bridges claim the least link that there is, and limit nothing. */
static bool is_emulated(const struct rd_pci_hop *hop)
{
    return hop->best_link.lanes == 1 && hop->best_link.speed_mts == FIRST_GENERATION_MTS;
}

const struct rd_pci_hop *rd_pci_bottleneck(const struct rd_pci_function *function)
{
    const struct rd_pci_hop *slowest = NULL;

    RD_EACH (hop, function->path) {
        uint64_t mbps = rd_pci_link_mbps(&hop->link);

        if (mbps && !is_emulated(hop) && (!slowest || mbps <= rd_pci_link_mbps(&slowest->link)))
            slowest = hop;
    }
    return slowest;
}

size_t rd_pci_shared_hops(const struct rd_pci_function *one, const struct rd_pci_function *other)
{
    size_t count = 0;

    while (count + 1 < MIN(one->path.count, other->path.count) &&
           g_str_equal(one->path.items[count].address, other->path.items[count].address))
        count++;
    return count;
}

enum rd_pci_distance rd_pci_distance(const struct rd_pci_function *one,
                                     const struct rd_pci_function *other)
{
    if (rd_pci_shared_hops(one, other) > 0)
        return RD_PCI_SAME_SWITCH;
    if (one->root && g_strcmp0(one->root, other->root) == 0)
        return RD_PCI_SAME_HOST_BRIDGE;
    if (one->has_numa_node && other->has_numa_node && one->numa_node == other->numa_node)
        return RD_PCI_SAME_NUMA_NODE;
    return RD_PCI_FAR;
}

const struct rd_pci_function *rd_nearest_gpu(const struct rd_host *host,
                                             const struct rd_pci_function *function)
{
    const struct rd_pci_function *nearest = NULL;

    if (!function->path.count)
        return NULL;
    RD_EACH (gpu, host->gpus) {
        if (!nearest || rd_pci_distance(function, gpu) < rd_pci_distance(function, nearest) ||
            rd_pci_shared_hops(function, gpu) > rd_pci_shared_hops(function, nearest))
            nearest = gpu;
    }
    return nearest;
}

const struct rd_pci_function *rd_gpu_on_switch(const struct rd_host *host,
                                               const struct rd_pci_function *function)
{
    const struct rd_pci_function *gpu = rd_nearest_gpu(host, function);

    return gpu && rd_pci_distance(function, gpu) == RD_PCI_SAME_SWITCH ? gpu : NULL;
}
