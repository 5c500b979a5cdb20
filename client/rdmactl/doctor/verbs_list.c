/* SPDX-License-Identifier: MIT */
/* libibverbs' list of devices. */
#include "client/rdmactl/doctor/verbs_list.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include "client/rdmactl/doctor/probe.h"

static void try_listing(const void *question G_GNUC_UNUSED, void *answer G_GNUC_UNUSED)
{
    ibv_get_device_list(NULL);
}

/* The probe has passed libibverbs' complaints on already, and escaped them. */
static void list_in_silence(struct verbs_list *list)
{
    int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (saved >= 0 && null >= 0)
        dup2(null, STDERR_FILENO);
    list->devices = ibv_get_device_list(NULL);
    list->error_number = errno;
    if (null >= 0)
        close(null);
    if (saved >= 0) {
        dup2(saved, STDERR_FILENO);
        close(saved);
    }
}

/* A provider can crash as it loads, and the kernel can block, so a probe goes first. */
void verbs_list_read(struct verbs_list *list, int64_t deadline)
{
    struct probe probe;
    char no_answer = 0;
    int r = probe_start(&probe, rd_empty_record(), try_listing, NULL);

    *list = (struct verbs_list){.failure = RD_OPEN_FAILED, .error_number = -r};
    if (r < 0)
        return;
    r = probe_finish(&probe, deadline, &no_answer);
    if (r < 0)
        list->failure = r == -ETIMEDOUT ? RD_OPEN_STALLED : RD_OPEN_CRASHED;
    else
        list_in_silence(list);
}

void verbs_list_clear(struct verbs_list *list)
{
    g_clear_pointer(&list->devices, ibv_free_device_list);
}
