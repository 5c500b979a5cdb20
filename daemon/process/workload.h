/* SPDX-License-Identifier: MIT */
/* From a control group's path to the job that it stands for. */
#pragma once

#include "daemon/core/affected_process.h"

/* The kubelet keeps a folder here for each pod, named NAMESPACE_NAME_UID. */
#define RD_POD_LOGS "/var/log/pods"

/*
 * `cgroups` is the text of /proc/PID/cgroup. Returns false if it names no workload; otherwise the
 * caller frees the name, which is valid UTF-8. It can block.
 */
bool rd_workload_find(const char *cgroups, const char *pod_logs, struct rd_workload *workload);
