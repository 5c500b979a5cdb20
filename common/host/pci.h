/* SPDX-License-Identifier: MIT */
/* PCI functions, the bridges above them, and how far two are apart. */
#pragma once

#include "common/host/facts.h"

/* `folder` is a function's in sysfs. The first reads its ids and NUMA node, from memory. */
void rd_pci_read_ids(const char *folder, struct rd_pci_function *function,
                     struct rd_host_unknowns *gaps);

/* The bridges above it and all their links, from configuration space, and its IOMMU group. */
void rd_pci_read_path(const char *folder, struct rd_pci_function *function,
                      struct rd_host_unknowns *gaps);

/* What a link carries each way after its line code; 0 if that is unknown. */
uint64_t rd_pci_link_mbps(const struct rd_pci_link *link);

/* The hop with the slowest link, or NULL if none is known. Of a link's two ends it is the lower. */
const struct rd_pci_hop *rd_pci_bottleneck(const struct rd_pci_function *function);

/* The nearest comes first. */
enum rd_pci_distance {
    RD_PCI_SAME_SWITCH, /* traffic between them need not reach the CPU */
    RD_PCI_SAME_HOST_BRIDGE,
    RD_PCI_SAME_NUMA_NODE,
    RD_PCI_FAR,
};

enum rd_pci_distance rd_pci_distance(const struct rd_pci_function *one,
                                     const struct rd_pci_function *other);

/* How many bridges, from the root port on, the two paths share. */
size_t rd_pci_shared_hops(const struct rd_pci_function *one, const struct rd_pci_function *other);

/* NULL if the host has no GPU, or the function's path is not known. */
const struct rd_pci_function *rd_nearest_gpu(const struct rd_host *host,
                                             const struct rd_pci_function *function);

/* The same, but NULL unless the two share a PCIe switch. */
const struct rd_pci_function *rd_gpu_on_switch(const struct rd_host *host,
                                               const struct rd_pci_function *function);
