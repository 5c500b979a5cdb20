/* SPDX-License-Identifier: MIT */
/* Reading /proc/PID/status, comm and cgroup. */
#include "daemon/process/procfs.h"

#include "daemon/process/workload.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static bool read_file(pid_t pid, const char *name, char **text)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

    return g_file_get_contents(path, text, NULL, NULL);
}

/* `label` begins with a newline, which the kernel escapes in the process's name. */
static bool read_status(pid_t pid, const char *label, uint32_t *number)
{
    g_autofree char *status = NULL;

    if (!read_file(pid, "status", &status) || !strstr(status, label))
        return false;
    *number = strtoul(strstr(status, label) + strlen(label), NULL, 10);
    return true;
}

bool rd_process_exists(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

pid_t rd_process_of_thread(pid_t thread)
{
    uint32_t pid;

    if (read_status(thread, "\nTgid:", &pid))
        return (pid_t)pid;
    return rd_process_exists(thread) ? thread : 0;
}

void rd_process_identify(pid_t pid, struct rd_affected_process *identity)
{
    g_autofree char *command = NULL;
    g_autofree char *cgroups = NULL;

    RD_SET(identity, pid, pid);
    if (read_file(pid, "comm", &command) && *command)
        RD_SET(identity, command, g_utf8_make_valid(command, (gssize)strlen(command) - 1));
    identity->has_workload = read_file(pid, "cgroup", &cgroups) &&
                             rd_workload_find(cgroups, RD_POD_LOGS, &identity->workload);
    identity->has_uid = read_status(pid, "\nUid:", &identity->uid);
    if (!identity->has_uid)
        return;

    g_autofree char *login = rd_login_of(identity->uid);

    RD_SET(identity, user,
           login ? g_utf8_make_valid(login, -1) : g_strdup_printf("%u", identity->uid));
}
