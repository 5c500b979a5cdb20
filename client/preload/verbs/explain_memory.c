/* SPDX-License-Identifier: MIT */
/* Why a registration, or the memory of a queue, was refused. */
#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/report.h"
#include "client/preload/verbs/words.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CGROUP_IS_FULL " The rdma cgroup allows no more objects: see its rdma.max."

/* The number after `label` on the first line that has it, or `otherwise`. */
static uint64_t read_number(const char *path, const char *label, uint64_t otherwise)
{
    FILE *file = fopen(path, "re");
    char text[256];

    while (file && fgets(text, sizeof(text), file)) {
        if (strstr(text, label)) {
            otherwise = strtoull(strstr(text, label) + strlen(label), NULL, 10);
            break;
        }
    }
    if (file)
        fclose(file);
    return otherwise;
}

/* The capability counts only in the first user namespace, which maps all 2^32 - 1 ids. */
static bool is_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           read_number("/proc/self/uid_map", " 4294967295", 1) == 0;
}

/* `length` is 0 if only the provider knows it. */
static void add_memlock(struct line *line, size_t length)
{
    uint64_t pinned = read_number("/proc/self/status", "VmPin:", 0) * 1024;
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY || is_exempt()) {
        line_add(line, " No memlock limit applies, so the host or the device has run out, or the "
                       "range is not all mapped.");
        return;
    }
    line_add(line, " The memlock limit is %s (hard limit: %s), and the process has pinned %s.",
             size_word(limit.rlim_cur).text, size_word(limit.rlim_max).text,
             size_word(pinned).text);
    if (length && length < limit.rlim_cur && pinned + length + 2 * getpagesize() <= limit.rlim_cur)
        line_add(line, " That leaves room, so the host or the device may have run out.");
    if (limit.rlim_max > limit.rlim_cur && limit.rlim_max - pinned > length)
        line_add(line, " To raise the limit, run 'ulimit -l hard' before the program.");
    else
        line_add(line, " To raise the limit, set LimitMEMLOCK=infinity in the unit that starts the "
                       "program, '* - memlock unlimited' in /etc/security/limits.d for logins, or "
                       "'--ulimit memlock=-1' for Docker.");
}

static void add_invalid(struct line *line, struct ibv_context *context, size_t length,
                        unsigned int access)
{
    struct ibv_device_attr device;

    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
        !(access & IBV_ACCESS_LOCAL_WRITE))
        line_add(line, " Remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too.");
    else if (length == 0)
        line_add(line, " The length must not be 0.");
    else if (ibv_query_device(context, &device) == 0 && length > device.max_mr_size)
        line_add(line, " The device registers at most %s at once.",
                 size_word(device.max_mr_size).text);
    else
        line_add(line, " The device may not take the access flags %#x.", access);
}

void explain_registration(struct ibv_context *context, const void *address, size_t length,
                          unsigned int access, int error)
{
    struct line line = {0};
    int saved = errno;

    /* This is how programs find out whether the device has on-demand paging. */
    if (access & IBV_ACCESS_ON_DEMAND && (error == EOPNOTSUPP || error == EINVAL))
        return;
    line_add(&line, "Registering %s on %s failed: %s.", size_word(length).text,
             context->device->name, strerror(error));
    /* The kernel answers a limit of 0 with EPERM. */
    if (error == ENOMEM || error == EPERM)
        add_memlock(&line, length);
    else if (error == EINVAL)
        add_invalid(&line, context, length, access);
    else if (error == EFAULT)
        line_add(&line,
                 " The range at %p is not all mapped, or cannot be written. GPU memory needs a "
                 "peer-memory module, or ibv_reg_dmabuf_mr().",
                 address);
    else if (error == EAGAIN)
        line_add(&line, CGROUP_IS_FULL);
    report((struct failure){.step = "registration", .device = context->device}, &line);
    errno = saved;
}

void explain_dmabuf_registration(struct ibv_context *context, size_t length, int error)
{
    struct line line = {0};

    line_add(&line, "Registering %s of a dma-buf on %s failed: %s.", size_word(length).text,
             context->device->name, strerror(error));
    if (error == EOPNOTSUPP || error == EPROTONOSUPPORT)
        line_add(&line, " That needs Linux 5.12, and a driver that takes dma-bufs.");
    report((struct failure){.step = "registration", .device = context->device}, &line);
}

void explain_creation(struct ibv_context *context, const char *what, int error)
{
    struct line line = {0};
    int saved = errno;

    if (error != ENOMEM && error != EAGAIN)
        return;
    line_add(&line, "Creating a %s on %s failed: %s.", what, context->device->name,
             strerror(error));
    if (error == ENOMEM)
        add_memlock(&line, 0);
    else
        line_add(&line, CGROUP_IS_FULL);
    report((struct failure){.step = "creation", .device = context->device}, &line);
    errno = saved;
}
