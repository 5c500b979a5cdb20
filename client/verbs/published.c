/* SPDX-License-Identifier: MIT */
/* Whether a region is published, and how read-only memory is registered. */
#include "client/verbs/calls.h"
#include "client/verbs/region.h"

#include <sys/mman.h>
#include <unistd.h>

void note_publication(struct rdmad_region *region, const struct rdmad_reply *reply)
{
    region->is_published = json_object_get_boolean(member(reply, "published"));
    region->is_read_only = json_object_get_boolean(member(reply, "read_only"));
    region->labels = json_object_get(member(reply, "labels"));
}

/* Linux 6.1 pins only pages that the caller can write, so that takes a mapping of its own. */
struct ibv_mr *register_pages(const struct rdmad_region *region, struct rdmad_reply *reply,
                              unsigned int access)
{
    if (!member(reply, "pin_fd"))
        return ibv_reg_mr_iova2(region->pd, region->address, region->size, region->iova, access);

    int fd = rdmad_reply_take_fd(reply, member_number(reply, "pin_fd"));
    void *pages = mmap(NULL, region->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct ibv_mr *mr = pages == MAP_FAILED ? NULL
                                            : ibv_reg_mr_iova2(region->pd, pages, region->size,
                                                               region->iova, access);
    int number = errno;

    if (pages != MAP_FAILED)
        munmap(pages, region->size);
    if (fd >= 0)
        close(fd);
    if (mr)
        mr->addr = region->address;
    errno = number;
    return mr;
}

bool rdmad_region_is_published(const struct rdmad_region *region)
{
    return region->is_published;
}

bool rdmad_region_is_read_only(const struct rdmad_region *region)
{
    return region->is_read_only;
}

const char *rdmad_region_label(const struct rdmad_region *region, const char *name)
{
    return name ? json_object_get_string(json_object_object_get(region->labels, name)) : NULL;
}
