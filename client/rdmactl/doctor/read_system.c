/* SPDX-License-Identifier: MIT */
/* The limits of this process, and the kernel's modules that jobs need. */
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/rdmactl/doctor/readers.h"
#include "common/host/sample.h"
#include "common/host/sysfs.h"

/* The capability counts only in the first user namespace, which maps every id to itself. */
static bool is_memlock_exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    g_autofree char *map = rd_file_text("/proc/self", "uid_map");

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           (!map || g_str_has_suffix(map, " 4294967295"));
}

static enum rd_answer exists(const char *folder, const char *name)
{
    return rd_path_exists(folder, name) ? RD_YES : RD_NO;
}

void read_system(struct system_facts *system)
{
    g_autofree char *root = rd_sysfs_path("/");
    g_autoptr(GPtrArray) peers = rd_folder_names(root, "kernel/mm/memory_peers");
    g_autofree char *taint = rd_file_text(root, "module/nvidia/taint");
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    *system = (struct system_facts){
        .user = geteuid(),
        .memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
        .memlock = limit.rlim_cur,
        .hard_memlock = limit.rlim_max,
        .is_memlock_exempt = is_memlock_exempt(),
        .has_peermem = peers->len > 0 || rd_path_exists(root, "module/nvidia_peermem"),
        .has_closed_gpu_driver = taint && strchr(taint, 'P'),
    };
    if (rd_path_exists(root, "class/misc"))
        system->has_cm_module = exists(root, "class/misc/rdma_cm");
    if (system->has_cm_module == RD_YES)
        system->has_cm_node = exists("/dev/infiniband", "rdma_cm");
}
