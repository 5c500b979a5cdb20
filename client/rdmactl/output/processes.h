/* SPDX-License-Identifier: MIT */
/* Processes and their workloads, for people. Each format_ function returns a new string or NULL. */
#pragma once

#include "client/rdmactl/base/jsonutil.h"

/* "slurm 4711", or a unit's bare name. */
char *format_workload(json_object *workload);

/* "yes" or "no"; NULL if that is not known, or the process has no QPs. */
char *format_moving(json_object *process);

/* "python3 (pid 812, user ann, slurm 4711), and 3 more", for an event or a down. */
char *format_affected_processes(json_object *fault);

/* These take the result of process.list: a table, each item in full, and what is not in either. */
void processes_print(json_object *result);
void processes_print_details(json_object *result);
void processes_print_notes(json_object *result);
