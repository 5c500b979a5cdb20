/* SPDX-License-Identifier: MIT */
/* Judges the facts: makes every check, and then gives the advice for jobs. */
#include "client/rdmactl/doctor/diagnose.h"

#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/doctor/recommend.h"

void diagnose(struct exam *exam)
{
    check_daemon(exam);
    for (guint i = 0; i < exam->devices->len; i++)
        check_access(exam, exam->devices->pdata[i]);
    EACH_PORT (it, exam) {
        if (!is_for_jobs(it->device))
            continue;
        if (rd_port_is_active(it->port)) {
            check_port(exam, it);
            check_qos(exam, it);
            check_shared_subnet(exam, it);
            check_gpu_path(exam, it);
        }
        check_history(exam, it);
    }
    check_expectations(exam);
    check_inventory(exam);
    check_gpudirect(exam);
    check_rdma_cm(exam);
    check_memlock(exam);
    recommend(exam);
    findings_sort(&exam->findings);
}
