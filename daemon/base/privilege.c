/* SPDX-License-Identifier: MIT */
/* Capabilities and resource limits. */
#include "daemon/base/privilege.h"

#include <errno.h>
#include <glib.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct __user_cap_data_struct granted[_LINUX_CAPABILITY_U32S_3];

static long transfer(long call, struct __user_cap_data_struct *sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};

    /* The bare system call, because it acts on this thread alone. */
    return syscall(call, &header, sets);
}

void rd_privilege_set(bool raised)
{
    struct __user_cap_data_struct sets[] = {granted[0], granted[1]};

    if (!granted[0].permitted && !granted[1].permitted)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++)
        sets[i].effective = raised ? sets[i].permitted : 0;
    if (transfer(SYS_capset, sets) < 0)
        g_error("cannot change capabilities: %s", g_strerror(errno));
}

/* To `wanted`, or to the hard limit if that is lower. */
static void set_soft_limit(int resource, rlim_t wanted)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_cur = MIN(limit.rlim_max, wanted);
    setrlimit(resource, &limit);
}

void rd_limits_raise(void)
{
    /* Users' registrations run without CAP_IPC_LOCK; their quota is what bounds them. */
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        set_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    set_soft_limit(RLIMIT_NOFILE, RLIM_INFINITY);
}

void rd_privilege_start(void)
{
    /*
     * No core dumps: a secret can wait in a connection's input before it is known to be one. With a
     * limit of 1, unlike 0, the kernel does not pipe the dump to a handler either.
     */
    set_soft_limit(RLIMIT_CORE, 1);
    if (transfer(SYS_capget, granted) < 0)
        g_error("cannot read capabilities: %s", g_strerror(errno));
    rd_privilege_set(false);
}
