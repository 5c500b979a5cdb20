/* SPDX-License-Identifier: MIT */
/* Why this process cannot open a device. */
#include <errno.h>
#include <string.h>

#include "client/rdmactl/doctor/checks.h"

static void explain_no_node(struct findings *findings, struct subject device, const char *node)
{
    if (node)
        findings_add(findings, FINDING_no_device_node, device, SAY("%s does not exist.", node),
                     SAY("In a container, pass it in: 'docker run --device %s', or an RDMA device "
                         "plugin in Kubernetes. On a host, run 'udevadm trigger'.",
                         node));
    else
        findings_add(findings, FINDING_no_device_node, device,
                     SAY("The kernel has the device, but offers it to no program."),
                     SAY("Run 'modprobe ib_uverbs'."));
}

/* The file's mode gives EACCES, and a cgroup's device rules give EPERM. */
static void explain_denial(struct findings *findings, struct subject device, const char *node,
                           int number, uint32_t user)
{
    findings_add(findings, FINDING_permission_denied, device,
                 SAY("User %u may not open %s: %s.", user, node, strerror(number)),
                 number == EACCES
                     ? SAY("Install rdma-core's udev rules, which give it mode 0666, or join the "
                           "group that owns it.")
                     : SAY("Allow it in the cgroup: 'DeviceAllow=char-infiniband_verbs rw' in a "
                           "unit, or '--device %s' for a container.",
                           node));
}

static void explain_role(struct findings *findings, const struct rd_host_device *device)
{
    findings_add(findings, FINDING_not_for_jobs, (struct subject){.device = device->name},
                 device->role == RD_DEVICE_MANAGEMENT
                     ? SAY("It is for managing a fabric, and leads jobs to no other host.")
                     : SAY("It has no GID table: it is a representor, or RoCE is turned off."),
                 SAY("Name another device. 'rdmactl topology' shows the role of each."));
}

void check_access(struct exam *exam, const struct rd_host_device *device)
{
    const struct device_reading *reading = reading_of(exam->facts, device->name);
    struct findings *findings = &exam->findings;
    struct subject subject = {.device = device->name};
    const char *driver = device->pci.driver, *node = reading ? reading->node : NULL;
    int number = reading ? reading->error_number : 0;

    if (!is_for_jobs(device) && exam->facts->wanted.count)
        explain_role(findings, device);
    switch ((enum rd_open_result)device->opened) {
    case RD_OPEN_UNTRIED:
    case RD_OPEN_OK:
        break;
    case RD_OPEN_NO_NODE:
        explain_no_node(findings, subject, node);
        break;
    case RD_OPEN_DENIED:
        explain_denial(findings, subject, node ? node : "its node", number,
                       exam->facts->system.user);
        break;
    case RD_OPEN_NO_PROVIDER:
        findings_add(findings, FINDING_no_provider, subject,
                     SAY("libibverbs has no provider for %s, so programs do not see the device.",
                         driver ? driver : "its driver"),
                     SAY("Install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL), "
                         "in the container if there is one. A new card needs a recent release."));
        break;
    case RD_OPEN_FAILED:
        findings_add(findings, FINDING_device_unusable, subject,
                     SAY("It cannot be opened: %s.", strerror(number)),
                     SAY("See 'dmesg'. After a firmware fault, reload the driver or reboot."));
        break;
    case RD_OPEN_STALLED:
        findings_add(findings, FINDING_device_stalled, subject,
                     SAY("It did not answer within %g s.", exam->facts->timeout_ms / 1e3),
                     SAY("Look in 'dmesg' for firmware commands that timed out, and reset the "
                         "device or reboot. On a host that is only busy, raise --timeout."));
        break;
    case RD_OPEN_CRASHED:
        findings_add(findings, FINDING_device_unusable, subject,
                     SAY("The process that examined it died."),
                     SAY("Check that libibverbs and its providers are of one release, and see "
                         "'dmesg'."));
        break;
    }
}

void check_rdma_cm(struct exam *exam)
{
    const struct system_facts *system = &exam->facts->system;
    bool has_use = false;

    EACH_PORT (it, exam)
        has_use |= it->device->opened == RD_OPEN_OK && it->port->protocol != RD_PROTOCOL_OTHER;
    if (!has_use || (system->has_cm_module != RD_NO && system->has_cm_node != RD_NO))
        return;
    findings_add(&exam->findings, FINDING_no_rdma_cm, THE_HOST,
                 SAY("/dev/infiniband/rdma_cm does not exist, so programs that connect with "
                     "librdmacm fail."),
                 system->has_cm_module == RD_NO
                     ? SAY("Run 'modprobe rdma_ucm' on the host.")
                     : SAY("In a container, pass it in: 'docker run --device "
                           "/dev/infiniband/rdma_cm'. On a host, run 'udevadm trigger'."));
}
