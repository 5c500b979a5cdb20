/* SPDX-License-Identifier: MIT */
/*
 * Each engine has its way of naming control groups. A path is read from the top, because a job can
 * make groups of any name below its own.
 */
#include "daemon/process/workload.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define MIN_POD_UID_LENGTH 32

static bool name_it(struct rd_workload *workload, enum rd_workload_type type, const char *name,
                    size_t length)
{
    RD_SET(workload, type, type);
    RD_SET(workload, name, g_utf8_make_valid(name, (gssize)length));
    return true;
}

/* NAMESPACE/NAME, or NULL. Neither part may contain an underscore. */
static char *pod_name(const char *pod_logs, const char *uid)
{
    g_autoptr(GDir) folder = g_dir_open(pod_logs, 0, NULL);

    for (const char *entry; folder && (entry = g_dir_read_name(folder));) {
        g_auto(GStrv) parts = g_strsplit(entry, "_", 0);

        if (g_strv_length(parts) == 3 && g_str_equal(parts[2], uid))
            return g_strconcat(parts[0], "/", parts[1], NULL);
    }
    return NULL;
}

/* "podUID", or with systemd's driver "kubepods-CLASS-podUID.slice" and underscores in the UID. */
static bool is_pod(const char *group, const char *pod_logs, struct rd_workload *workload)
{
    const char *mark = g_strrstr(group, "pod");
    const char *start = mark ? mark + strlen("pod") : "";
    g_autofree char *uid = g_strndup(start, strspn(start, HEX_DIGITS "-_"));

    if (strlen(uid) < MIN_POD_UID_LENGTH)
        return false;

    g_autofree char *name = pod_name(pod_logs, g_strdelimit(uid, "_", '-'));

    return name_it(workload, RD_WORKLOAD_POD, name ? name : uid, strlen(name ? name : uid));
}

static bool is_slurm_job(const char *group, struct rd_workload *workload)
{
    return g_str_has_prefix(group, "job_") && group[strlen("job_")] &&
           name_it(workload, RD_WORKLOAD_SLURM, group + strlen("job_"),
                   strlen(group) - strlen("job_"));
}

/* "ID", "ENGINE-ID" or "ENGINE-ID.scope", or one of systemd-machined's. */
static bool is_container(const char *group, struct rd_workload *workload)
{
    const char *dash = strrchr(group, '-');
    const char *id = dash ? dash + 1 : group;

    if (strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH)
        return name_it(workload, RD_WORKLOAD_CONTAINER, id, SHORT_ID_LENGTH);
    return g_str_has_prefix(group, "machine-") && g_str_has_suffix(group, ".scope") &&
           name_it(workload, RD_WORKLOAD_CONTAINER, group + strlen("machine-"),
                   strlen(group) - strlen("machine-.scope"));
}

static bool is_unit(const char *group)
{
    return g_str_has_suffix(group, ".service") || g_str_has_suffix(group, ".scope");
}

/* With `takes_unit`, a path that no engine claims gives its systemd unit. */
static bool find_in_path(const char *path, const char *pod_logs, bool takes_unit,
                         struct rd_workload *workload)
{
    g_auto(GStrv) groups = g_strsplit(path, "/", 0);
    bool is_in_kubelet = false, is_in_slurm = false;
    const char *unit = NULL;

    for (char **group = groups; *group; group++) {
        if ((is_in_kubelet && is_pod(*group, pod_logs, workload)) ||
            (is_in_slurm && is_slurm_job(*group, workload)) || is_container(*group, workload))
            return true;
        is_in_kubelet |= strstr(*group, "kubepods") != NULL;
        is_in_slurm |= strstr(*group, "slurm") != NULL;
        /* A user's own service manager is a unit with units in it. */
        if (is_unit(*group) && (!unit || g_str_has_prefix(unit, "user@")))
            unit = *group;
    }
    return takes_unit && unit && name_it(workload, RD_WORKLOAD_UNIT, unit, strlen(unit));
}

/* Version 1 has a line for each hierarchy, and Slurm's jobs show in only some of them. */
bool rd_workload_find(const char *cgroups, const char *pod_logs, struct rd_workload *workload)
{
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", 0);

    for (int takes_unit = 0; takes_unit <= 1; takes_unit++) {
        for (char **line = lines; *line; line++) {
            const char *path = strchr(*line, '/');

            if (path && find_in_path(path, pod_logs, takes_unit, workload))
                return true;
        }
    }
    return false;
}
