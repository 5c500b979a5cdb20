/* SPDX-License-Identifier: MIT */
/* Filtering and describing the processes that a fault affected. */
#include "daemon/core/affected_process.h"

#include "protocol/value.h"

#define MAX_IN_SENTENCE 16

const struct rd_name rd_workload_types[] = {
    {"unit", RD_WORKLOAD_UNIT},
    {"slurm", RD_WORKLOAD_SLURM},
    {"pod", RD_WORKLOAD_POD},
    {"container", RD_WORKLOAD_CONTAINER},
    {0},
};

/* Root in a container is root on the capped socket, and the host's processes are not its own. */
bool rd_session_sees_process(const struct rd_session *session, bool has_uid, uid_t uid)
{
    return session->role == RD_ADMIN ||
           (has_uid && !session->user->is_capped && session->user->uid == uid);
}

struct rd_affected_processes rd_affected_processes_copy(const struct rd_affected_processes *all,
                                                        const struct rd_session *session,
                                                        size_t limit)
{
    struct rd_affected_processes copy = *all;

    copy.processes.count = 0;
    copy.processes.items = g_new(struct rd_affected_process, MIN(limit, all->processes.count));
    RD_EACH (process, all->processes) {
        if (copy.processes.count == limit ||
            (session && !rd_session_sees_process(session, process->has_uid, process->uid)))
            continue;

        g_autofree struct rd_affected_process *item =
            rd_value_copy(rd_affected_process_record(), process);

        copy.processes.items[copy.processes.count++] = *item;
    }
    return copy;
}

char *rd_affected_process_label(const struct rd_affected_process *process)
{
    GString *text = g_string_new(process->command ? process->command : "a process");

    g_string_append_printf(text, " (pid %u", process->pid);
    if (process->user)
        g_string_append_printf(text, ", user %s", process->user);
    if (process->has_workload)
        g_string_append_printf(text, ", %s %s",
                               rd_name_of(rd_workload_types, process->workload.type),
                               process->workload.name);
    return g_string_free(g_string_append_c(text, ')'), FALSE);
}

char *rd_affected_processes_sentence(const struct rd_affected_processes *all)
{
    GString *text = g_string_new("It hit ");
    size_t named = MIN(all->processes.count, MAX_IN_SENTENCE);

    for (size_t i = 0; i < named; i++) {
        g_autofree char *label = rd_affected_process_label(&all->processes.items[i]);

        g_string_append_printf(text, "%s%s", i ? ", " : "", label);
    }
    if (all->process_count > named)
        g_string_append_printf(text, " and %zu more", all->process_count - named);
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}
