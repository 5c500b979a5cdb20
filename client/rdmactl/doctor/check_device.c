/* SPDX-License-Identifier: MIT */
/* Why this process cannot open a device. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/doctor/facts.h"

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
                           int number)
{
    findings_add(findings, FINDING_permission_denied, device,
                 SAY("User %u may not open %s: %s.", geteuid(), node, strerror(number)),
                 number == EACCES
                     ? SAY("Install rdma-core's udev rules, which give it mode 0666, or join the "
                           "group that owns it.")
                     : SAY("Allow it in the cgroup: 'DeviceAllow=char-infiniband_verbs rw' in a "
                           "unit, or '--device %s' for a container.",
                           node));
}

void check_access(struct exam *exam, const char *device, json_object *facts)
{
    struct findings *findings = &exam->findings;
    struct subject subject = {.device = device};
    const char *driver = member_text(facts, "driver");
    int number = (int)member_number(facts, "errno");

    switch ((enum access)member_number(facts, "access")) {
    case ACCESS_OK:
        break;
    case ACCESS_NO_NODE:
        explain_no_node(findings, subject, member_text(facts, "node"));
        break;
    case ACCESS_DENIED:
        explain_denial(findings, subject, member_text(facts, "node"), number);
        break;
    case ACCESS_NO_PROVIDER:
        findings_add(findings, FINDING_no_provider, subject,
                     SAY("libibverbs has no provider for %s, so programs do not see the device.",
                         driver ? driver : "its driver"),
                     SAY("Install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL), "
                         "in the container if there is one. A new card needs a recent release."));
        break;
    case ACCESS_FAILED:
        findings_add(findings, FINDING_device_unusable, subject,
                     SAY("It cannot be opened: %s.", strerror(number)),
                     SAY("See 'dmesg'. After a firmware fault, reload the driver or reboot."));
        break;
    }
}
