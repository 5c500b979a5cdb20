/* SPDX-License-Identifier: MIT */
/* The limit on locked memory, which registrations count against and which jobs inherit. */
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/output/format.h"
#include "common/host/sample.h"

/* The capability counts only in the first user namespace, which maps every id to itself. */
static bool is_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    g_autofree char *map = rd_file_text("/proc/self", "uid_map");

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           (!map || g_str_has_suffix(map, " 4294967295"));
}

static char *advice(const struct rlimit *limit, uint64_t needed)
{
    if (limit->rlim_max >= needed)
        return SAY("The hard limit allows more: run 'ulimit -l hard' before the job.");
    return SAY("Set LimitMEMLOCK=infinity in the unit that starts jobs (slurmd, containerd), "
               "'* - memlock unlimited' in /etc/security/limits.d for logins, or '--ulimit "
               "memlock=-1' for Docker.");
}

void check_memlock(struct exam *exam)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    uint64_t needed = exam->has_expected_memlock ? exam->expected_memlock : memory;
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur >= needed)
        return;

    g_autofree char *allowed = format_size(limit.rlim_cur);
    g_autofree char *expected = needed == UINT64_MAX ? g_strdup("unlimited") : format_size(needed);

    if (exam->has_expected_memlock)
        findings_add(&exam->findings, FINDING_memlock_too_low, THE_HOST,
                     SAY("The memlock limit is %s, and %s is expected.", allowed, expected),
                     advice(&limit, needed));
    else if (is_exempt())
        findings_add(&exam->findings, FINDING_memlock_exempt, THE_HOST,
                     SAY("The memlock limit is %s. CAP_IPC_LOCK exempts this process, but not a "
                         "job that inherits the limit without it.",
                         allowed),
                     advice(&limit, needed));
    else
        findings_add(&exam->findings, FINDING_memlock_limited, THE_HOST,
                     SAY("The memlock limit is %s. Beyond that, registering memory or making a "
                         "queue fails with ENOMEM.",
                         allowed),
                     advice(&limit, needed));
}
