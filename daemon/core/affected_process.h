/* SPDX-License-Identifier: MIT */
/* How events and a port's history name the processes that a fault affected. */
#pragma once

#include "daemon/core/session.h"
#include "protocol/field.h"

enum rd_workload_type {
    RD_WORKLOAD_UNIT,
    RD_WORKLOAD_SLURM,
    RD_WORKLOAD_POD,
    RD_WORKLOAD_CONTAINER,
};

extern const struct rd_name rd_workload_types[];

/* These tables are also the format in the state directory. */
#define RD_WORKLOAD(X) \
    X(ENUM(rd_workload_types), type, "What started it", .required = true) \
    X(STRING, name, "The unit, the job's id, NAMESPACE/POD, or the start of the container's id", \
      .required = true)
RD_PARAMS(rd_workload, RD_WORKLOAD);

#define RD_AFFECTED_PROCESS(X) \
    X(U32, pid, "The process", .required = true, .column = true) \
    X(STRING, command, "Its name", .column = true) \
    X(STRING, user, "Its real user", .column = true) \
    X(U32, uid, "That user's id") \
    X(STRUCT(rd_workload), workload, "The job that it is part of", .column = true) \
    X(U32, qps, "How many QPs it had there; absent if the device no longer told", .column = true) \
    X(COUNT, age_ms, "Present if this is from a reading before the fault: how long before", \
      .unit = "ms", .column = true)
RD_PARAMS(rd_affected_process, RD_AFFECTED_PROCESS);

#define RD_AFFECTED_PROCESSES(X) \
    X(U32, process_count, "How many processes it hit; absent if that is not known") \
    X(LIST(STRUCT(rd_affected_process)), processes, "The first of them, as far as you may see them")
RD_PARAMS(rd_affected_processes, RD_AFFECTED_PROCESSES);

/* Admins see every process, and others their own. A process with no uid is nobody's own. */
bool rd_session_sees_process(const struct rd_session *session, bool has_uid, uid_t uid);

/* A deep copy with at most `limit` of those that the session may see; NULL sees all. */
struct rd_affected_processes rd_affected_processes_copy(const struct rd_affected_processes *all,
                                                        const struct rd_session *session,
                                                        size_t limit);

/* Such as "python3 (pid 812, user ann, slurm 4711)". The caller frees it. */
char *rd_affected_process_label(const struct rd_affected_process *process);

/* The sentence that names them in the journal. The caller frees it. */
char *rd_affected_processes_sentence(const struct rd_affected_processes *all);
