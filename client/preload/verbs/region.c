/* SPDX-License-Identifier: MIT */
/* What --region and --leaf do. */
#include "client/preload/verbs/region.h"

#include "client/preload/verbs/module.h"
#include "client/preload/verbs/report.h"
#include "client/verbs/region.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Flags that only say how to register, and not what the MR may do. */
#define HINTS (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE)

/* imports.c is left out, so that this loads beside an older libmlx5 than it was built with. */
void drop_imports(struct rdmad_region *region)
{
    (void)region;
}

static struct rdmad *reach_daemon(struct rdmad_attach_error *error)
{
    struct rdmad *client;
    int r = connect_to_daemon(&client);

    if (r < 0)
        snprintf(error->message, sizeof(error->message), "Cannot reach rdmad: %s.", strerror(-r));
    return client;
}

static struct rdmad_region *attach(const char *device, unsigned int flags,
                                   struct rdmad_attach_error *error)
{
    struct rdmad *client = reach_daemon(error);
    struct rdmad_region *region = NULL;

    if (client)
        attach_unmapped(client, settings->region, device, flags, &region, error);
    rdmad_close(client);
    return region;
}

struct rdmad_region *attach_on(struct ibv_device *device)
{
    char listed[sizeof(device->name) + 2];
    struct rdmad_attach_error error;

    snprintf(listed, sizeof(listed), "/%s/", device->name);
    if (!strstr(settings->devices, listed))
        return NULL;

    struct rdmad_region *region = attach(device->name, RDMAD_ATTACH_MUST_SHARE, &error);

    if (!region)
        REPORT_OPTION(device, "%s is opened outside the region. %s", device->name, error.message);
    return region;
}

/* The attachment lasts as long as the process, which may map the memory at any time. */
int open_region_memory(int flags)
{
    static struct rdmad_region *_Atomic kept;
    struct rdmad_attach_error error;

    if (!kept) {
        struct rdmad_region *region = attach(NULL, RDMAD_ATTACH_MEMORY_ONLY, &error), *none = NULL;

        if (!region) {
            REPORT_OPTION(NULL, RUN_REGION_PATH " cannot be opened. %s", error.message);
            errno = ENOENT;
            return -1;
        }
        if (!atomic_compare_exchange_strong(&kept, &none, region))
            rdmad_region_detach(region);
    }

    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", kept->memory_fd);

    /* A copy of the descriptor shares its position, so it is the second choice. */
    int fd = open(path, flags & ~O_CREAT);

    if (fd >= 0 || errno != EACCES)
        return fd;
    return fcntl(kept->memory_fd, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
}

/* The program may have put other memory at the region's address, so this asks the kernel. */
static bool is_region_mapped(uint64_t start, uint64_t end)
{
    const struct run_memory *memory = &settings->memory;
    FILE *maps = fopen("/proc/self/maps", "re");
    char *text = NULL, mode[5];
    size_t capacity = 0;

    while (maps && start < end && getline(&text, &capacity, maps) > 0) {
        uint64_t from, to, offset, inode;
        unsigned int major, minor;

        if (sscanf(text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64, &from, &to, mode,
                   &offset, &major, &minor, &inode) != 7 ||
            to <= start)
            continue;
        if (from > start || mode[3] != 's' || inode != memory->inode ||
            makedev(major, minor) != memory->device || from - offset != memory->iova)
            break;
        start = to;
    }
    free(text);
    if (maps)
        fclose(maps);
    return start >= end;
}

/* Why the daemon's registration will not do, or NULL. */
static const char *find_mismatch(const struct rdmad_region *region, const struct ibv_pd *pd,
                                 unsigned int access)
{
    if (!region || pd->handle != region->pd->handle)
        return "the region is not registered in this context";
    if (access & ~HINTS & ~region->access)
        return "it asks for more than the region's \"access\"";
    if (region->access & ~access & IBV_ACCESS_RELAXED_ORDERING)
        return "the region has relaxed ordering, which the program does not ask for";
    return NULL;
}

struct ibv_mr *borrow_registration(struct rdmad_region *region, struct ibv_pd *pd, void *address,
                                   size_t length, unsigned int access)
{
    const struct run_memory *memory = &settings->memory;
    uint64_t start = (uintptr_t)address, offset = start - memory->iova;

    if (!memory->iova || !length || offset >= memory->size || length > memory->size - offset ||
        !is_region_mapped(start, start + length))
        return NULL;

    const char *mismatch = find_mismatch(region, pd, access);
    struct ibv_mr *mr = mismatch ? NULL : ibv_import_mr(pd, region->mr->handle);

    if (!mr) {
        REPORT_OPTION(pd->context->device,
                      "The program registers memory of the region again on %s: %s.",
                      pd->context->device->name, mismatch ?: strerror(errno));
        return NULL;
    }
    mr->addr = address;
    mr->length = length;
    return mr;
}

bool join_leaf(struct rdmad_region *region, struct ibv_qp *qp)
{
    struct ibv_device *device = qp->context->device;
    struct rdmad_attach_error error;

    if (!region) {
        REPORT_OPTION(device, "QP %u on %s is in no leaf: it is not in the region's context.",
                      qp->qp_num, device->name);
        return false;
    }
    if (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC && qp->qp_type != IBV_QPT_UD) {
        REPORT_OPTION(device, "QP %u on %s is in no leaf: only RC, UC and UD QPs can join one.",
                      qp->qp_num, device->name);
        return false;
    }

    struct rdmad *client = reach_daemon(&error);
    bool has_joined =
        client && rdmad_region_join_leaf(client, region, qp, settings->leaf, &error) == 0;

    rdmad_close(client);
    if (!has_joined)
        REPORT_OPTION(device, "QP %u on %s is in no leaf. %s", qp->qp_num, device->name,
                      error.message);
    return has_joined;
}

/* The reset has taken it out already, and this only corrects the daemon's count. */
void leave_leaf(struct rdmad_region *region, struct ibv_qp *qp)
{
    struct rdmad_attach_error error;
    struct rdmad *client = reach_daemon(&error);

    if (client)
        rdmad_region_leave_leaf(client, region, qp, NULL);
    rdmad_close(client);
}
