/* SPDX-License-Identifier: MIT */
/* The limit on locked memory, which registrations count against and which jobs inherit. */
#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/output/format.h"

static char *advice(const struct system_facts *system, uint64_t needed)
{
    if (system->hard_memlock >= needed)
        return SAY("The hard limit allows more: run 'ulimit -l hard' before the job.");
    return SAY("Set LimitMEMLOCK=infinity in the unit that starts jobs (slurmd, containerd), "
               "'* - memlock unlimited' in /etc/security/limits.d for logins, or '--ulimit "
               "memlock=-1' for Docker.");
}

void check_memlock(struct exam *exam)
{
    const struct system_facts *system = &exam->facts->system;
    uint64_t needed = exam->has_expected_memlock ? exam->expected_memlock : system->memory;

    if (system->memlock >= needed)
        return;

    g_autofree char *allowed = format_size(system->memlock);
    g_autofree char *expected = needed == UINT64_MAX ? g_strdup("unlimited") : format_size(needed);

    if (exam->has_expected_memlock)
        findings_add(&exam->findings, FINDING_memlock_too_low, THE_HOST,
                     SAY("The memlock limit is %s, and %s is expected.", allowed, expected),
                     advice(system, needed));
    else if (system->is_memlock_exempt)
        findings_add(&exam->findings, FINDING_memlock_exempt, THE_HOST,
                     SAY("The memlock limit is %s. CAP_IPC_LOCK exempts this process, but not a "
                         "job that inherits the limit without it.",
                         allowed),
                     advice(system, needed));
    else
        findings_add(&exam->findings, FINDING_memlock_limited, THE_HOST,
                     SAY("The memlock limit is %s. Beyond that, registering memory or making a "
                         "queue fails with ENOMEM.",
                         allowed),
                     advice(system, needed));
}
