/* SPDX-License-Identifier: MIT */
/* From the control groups that each engine makes to a workload. */
#include "daemon/process/workload.h"
#include "tests/unit/suites.h"

#include <glib/gstdio.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "6f1c2a34-0b5d-4e7f-8a90-123456789abc"
#define POD_IN_UNIT "6f1c2a34_0b5d_4e7f_8a90_123456789abc"
#define OTHER_POD "aaaaaaaa-0b5d-4e7f-8a90-123456789abc"

static const struct {
    const char *cgroups, *expected;
} cases[] = {
    {"0::/system.slice/app.service\n", "unit app.service"},
    {"0::/system.slice/app.service/inner.scope\n", "unit app.service"},
    {"0::/system.slice/app.service/job_7\n", "unit app.service"},
    {"0::/user.slice/user-1000.slice/session-3.scope\n", "unit session-3.scope"},
    {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/a.service\n", "unit a.service"},
    {"0::/system.slice/slurmd.service\n", "unit slurmd.service"},
    {"0::/system.slice/node1_slurmstepd.scope/job_41/step_0/user/task_special\n", "slurm 41"},
    {"0::/system.slice/slurmstepd.scope/job_41/step_0/user/libpod-" ID ".scope\n", "slurm 41"},
    {"5:pids:/system.slice/slurmd.service\n4:freezer:/slurm/uid_1000/job_9/step_0\n0::/\n",
     "slurm 9"},
    {"0::/machine.slice/libpod-" ID ".scope/container\n", "container 0123456789ab"},
    {"0::/system.slice/docker-" ID ".scope\n", "container 0123456789ab"},
    {"3:cpu:/docker/" ID "\n", "container 0123456789ab"},
    {"0::/machine.slice/machine-box.scope/payload/system.slice/a.service\n", "container box"},
    {"0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" POD_IN_UNIT
     ".slice/cri-containerd-" ID ".scope\n",
     "pod ml/trainer-0"},
    {"0::/kubepods/burstable/pod" POD "/" ID "\n", "pod ml/trainer-0"},
    {"0::/kubepods/pod" OTHER_POD "/" ID "\n", "pod " OTHER_POD},
    {"0::/\xff.service\n", "unit \xef\xbf\xbd.service"},
    {"0::/\n", NULL},
    {"0::/../../system.slice\n", NULL},
    {"", NULL},
};

START_TEST(a_path_gives_its_workload)
{
    g_autofree char *logs = g_dir_make_tmp(NULL, NULL);
    g_autofree char *pod = g_build_filename(logs, "ml_trainer-0_" POD, NULL);
    g_autofree char *found = NULL;
    struct rd_workload workload = {0};

    ck_assert_int_eq(g_mkdir(pod, 0700), 0);
    if (rd_workload_find(cases[_i].cgroups, logs, &workload))
        found = g_strjoin(" ", rd_name_of(rd_workload_types, workload.type), workload.name, NULL);
    g_free(workload.name);
    g_rmdir(pod);
    g_rmdir(logs);
    ck_assert_pstr_eq(found, cases[_i].expected);
}
END_TEST

Suite *workload_suite(void)
{
    Suite *suite = suite_create("workload");

    tcase_add_loop_test(add_case(suite, "workload"), a_path_gives_its_workload, 0,
                        G_N_ELEMENTS(cases));
    return suite;
}
