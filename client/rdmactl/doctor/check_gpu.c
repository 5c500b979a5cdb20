/* SPDX-License-Identifier: MIT */
/* Whether the cards can read and write the GPUs' memory directly. */
#include "client/rdmactl/doctor/checks.h"
#include "common/host/pci.h"

/* The bridges that the two share do not see traffic between them. */
static const struct rd_pci_hop *find_redirection(const struct rd_pci_function *from,
                                                 const struct rd_pci_function *to)
{
    for (size_t i = rd_pci_shared_hops(from, to); i < from->path.count; i++)
        if (from->path.items[i].redirects == RD_YES)
            return &from->path.items[i];
    return NULL;
}

static bool translates(const struct rd_pci_function *function)
{
    return function->iommu && g_str_has_prefix(function->iommu, "DMA");
}

/* Where the two meet only in the CPU, neither ACS nor the IOMMU makes the way longer. */
void check_gpu_path(struct exam *exam, const struct exam_port *it)
{
    const struct rd_pci_function *card = &it->device->pci;
    const struct rd_pci_function *gpu = it->gpu;

    if (!gpu)
        return;

    const struct rd_pci_hop *bridge = find_redirection(card, gpu);
    const char *address = gpu->path.items[gpu->path.count - 1].address;

    bridge = bridge ? bridge : find_redirection(gpu, card);
    if (bridge)
        find_on_port(exam, FINDING_acs_redirects, it,
                     SAY("ACS on the bridge %s sends its traffic with the GPU %s through the CPU, "
                         "although the two share a PCIe switch.",
                         bridge->address, address),
                     SAY("Turn ACS off in the BIOS, unless this host passes devices to virtual "
                         "machines, which need it."));
    if (translates(card) || translates(gpu))
        find_on_port(exam, FINDING_iommu_translates, it,
                     SAY("The IOMMU translates the addresses between it and the GPU %s, so their "
                         "traffic goes through the CPU, or fails.",
                         address),
                     SAY("Boot with iommu=pt, or turn the IOMMU off."));
}

static bool has_gpu_driver(const struct rd_host *host)
{
    RD_EACH (gpu, host->gpus)
        if (g_strcmp0(gpu->driver, "nvidia") == 0 || g_strcmp0(gpu->driver, "amdgpu") == 0)
            return true;
    return false;
}

void check_gpudirect(struct exam *exam)
{
    const struct facts *facts = exam->facts;
    bool has_card = false, may_take_dmabuf = false;

    EACH_PORT (it, exam) {
        const struct device_reading *reading = reading_of(facts, it->device->name);

        if (!reading || !is_usable(exam, it) || !it->device->pci.path.count)
            continue;
        has_card = true;
        may_take_dmabuf |= reading->takes_dmabuf != RD_NO;
    }
    if (!has_card || !has_gpu_driver(&facts->host) || facts->system.has_peermem ||
        (may_take_dmabuf && !facts->system.has_closed_gpu_driver))
        return;
    findings_add(&exam->findings, FINDING_no_gpudirect, THE_HOST,
                 SAY("No peer memory module is loaded, and %s. So GPU data is copied through the "
                     "host's memory.",
                     may_take_dmabuf ? "NVIDIA's closed kernel module exports no dma-buf"
                                     : "the cards cannot register a dma-buf"),
                 SAY("Run 'modprobe nvidia-peermem', which needs NVIDIA's RDMA drivers. Or use "
                     "Linux 5.12 or later with the GPU's open kernel module."));
}
