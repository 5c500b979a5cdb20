/* SPDX-License-Identifier: MIT */
/* What bounds the memory that the daemon can take and pin. */
#include "daemon/base/memory.h"

#include "daemon/base/settings.h"
#include "protocol/format.h"

#include <string.h>
#include <sys/resource.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Queues are pinned in whole pages, and their size is only estimated. */
#define PINNING_SLACK (256 * RD_KIB)

uint64_t rd_read_number(const char *folder, const char *file, const char *label, uint64_t otherwise)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_autofree char *text = NULL;
    char *end;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        return otherwise;

    const char *start = strstr(text, label);

    if (!start)
        return otherwise;
    start += strlen(label);

    uint64_t number = g_ascii_strtoull(start, &end, 10);

    return end == start ? otherwise : number;
}

/* NULL without the unified hierarchy. The caller frees it. */
static char *own_cgroup(void)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL))
        return NULL;

    const char *line = strstr(text, "0::/");

    if (!line)
        return NULL;
    line += strlen("0::");
    return g_strdup_printf(CGROUP_ROOT "%.*s", (int)strcspn(line, "\n"), line);
}

static uint64_t room_in_cgroup(const char *folder)
{
    uint64_t max = rd_read_number(folder, "memory.max", "", UINT64_MAX);

    if (max == UINT64_MAX)
        return max;

    uint64_t used = rd_read_number(folder, "memory.current", "", 0);
    uint64_t reclaimable = rd_read_number(folder, "memory.stat", "\ninactive_file ", 0);

    return max - MIN(max, used - MIN(used, reclaimable));
}

static int check_cgroups(uint64_t length, struct rd_error *error)
{
    g_autofree char *folder = own_cgroup();

    for (; folder && strlen(folder) >= strlen(CGROUP_ROOT); *strrchr(folder, '/') = '\0') {
        uint64_t room = room_in_cgroup(folder);

        if (length <= room)
            continue;
        rd_fail(error, ENOMEM, "%s are asked for, and the memory limit of %s leaves room for %s.",
                rd_format_size(length).text, strrchr(folder, '/') + 1, rd_format_size(room).text);
        rd_error_hint(error, "Raise its MemoryMax= setting.");
        return rd_error_limit(error, "MemoryMax");
    }
    return 0;
}

int rd_memory_check_room(uint64_t length, struct rd_error *error)
{
    uint64_t available =
        rd_read_number("/proc", "meminfo", "MemAvailable:", UINT64_MAX / RD_KIB) * RD_KIB;

    if (length <= available)
        return check_cgroups(length, error);
    rd_fail(error, ENOMEM, "%s are asked for, and the host has %s available.",
            rd_format_size(length).text, rd_format_size(available).text);
    return rd_error_limit(error, "MemAvailable");
}

int rd_explain_memlock(uint64_t requested, struct rd_error *error)
{
    uint64_t pinned = rd_read_number("/proc/self", "status", "VmPin:", 0) * RD_KIB;
    struct rlimit limit;

    if (!requested || getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
        pinned + requested + PINNING_SLACK <= limit.rlim_cur)
        return 0;
    rd_fail(error, ENOMEM,
            "The daemon's memlock limit (LimitMEMLOCK) is %s; %s are pinned, and %s more are "
            "requested.",
            rd_format_size(limit.rlim_cur).text, rd_format_size(pinned).text,
            rd_format_size(requested).text);
    rd_error_hint(error, "Set LimitMEMLOCK=infinity in its unit, or raise \"ulimit -l\" before "
                         "starting it.");
    return rd_error_limit(error, "memlock");
}
