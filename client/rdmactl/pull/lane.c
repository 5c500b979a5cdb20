/* SPDX-License-Identifier: MIT */
/* Gets a key for the region on a rail, and makes a QP beside it. */
#include "client/rdmactl/pull/lane.h"

#include <sys/mman.h>
#include <unistd.h>

#include "client/verbs/region.h"

enum {
    /* A rail that has died is given up after seven tries of half a second. */
    ACK_TIMEOUT = 17,
    RETRIES = 6,
};

static json_object *attachment_of(const struct lane_region *region)
{
    return rdmad_reply_result(region->mapping->reply);
}

/* The daemon's key goes to the puller only if it can read and do nothing else. */
static bool may_share(const struct lane_region *region)
{
    return !region->is_source || (member_true(attachment_of(region), "published") &&
                                  has_item(member(attachment_of(region), "access"), "remote_read"));
}

static bool open_shared(struct lane *lane, const struct lane_region *region)
{
    const struct rail *rail = lane->rail;
    struct open_rail *open = &lane->open;

    if (!may_share(region) ||
        attach_unmapped(region->client, member_text(attachment_of(region), "id"), rail->device,
                        RDMAD_ATTACH_MUST_SHARE, &lane->shared, NULL) < 0)
        return false;
    *open = (struct open_rail){.rail = rail,
                               .context = rdmad_region_context(lane->shared),
                               .pd = rdmad_region_pd(lane->shared)};
    lane->mr = rdmad_region_mr(lane->shared);
    lane->iova = rdmad_region_iova(lane->shared);
    if (ibv_query_device(open->context, &open->device) == 0 &&
        ibv_query_port(open->context, rail->port, &open->port) == 0)
        return true;
    lane_close(lane);
    return false;
}

/*
 * Linux 6.1 registers only mappings that can be written, so the daemon gives those whom it trusts
 * a descriptor for that. MAP_FAILED if it has none for this user.
 */
static void *map_for_pinning(const struct lane_region *region)
{
    json_object *params = json_object_new_object();
    struct rdmad_reply *reply;
    void *pages = MAP_FAILED;

    copy_member(params, attachment_of(region), "id");
    if (rdmad_call(region->client, "region.attach", params, &reply) == 0 &&
        member(rdmad_reply_result(reply), "pin_fd")) {
        int fd = rdmad_reply_take_fd(reply, member_number(rdmad_reply_result(reply), "pin_fd"));

        pages = mmap(NULL, region->mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
    }
    rdmad_reply_free(reply);
    return pages;
}

struct pinning {
    struct lane *lane;
    const struct lane_region *region;
    void *pages;
    GThread *thread;
};

static gpointer pin_pages(gpointer data)
{
    const struct pinning *pinning = data;
    struct lane *lane = pinning->lane;
    const struct lane_region *region = pinning->region;

    lane->iova = (uintptr_t)region->mapping->bytes;
    lane->mr =
        ibv_reg_mr_iova2(lane->open.pd, pinning->pages, region->mapping->size, lane->iova,
                         region->is_source ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_LOCAL_WRITE);
    if (lane->mr)
        return NULL;

    int number = -rd_errno();
    const char *reason = number == ENOMEM   ? " All of it counts against the memlock limit."
                         : number == EFAULT ? " This kernel registers no read-only memory."
                                            : "";

    rd_fail(&lane->error, number, "Cannot register the region on %s: %s.%s", lane->rail->device,
            g_strerror(number), reason);
    return NULL;
}

/* Each rail registers all pages to read only its part of them, so they do it side by side. */
static void register_here(GPtrArray *lanes, const struct lane_region *region)
{
    const struct mapping *mapping = region->mapping;
    void *writable =
        member_true(attachment_of(region), "read_only") ? map_for_pinning(region) : MAP_FAILED;
    void *pages = writable == MAP_FAILED ? mapping->bytes : writable;
    g_autofree struct pinning *pinnings = g_new(struct pinning, lanes->len);

    for (unsigned i = 0; i < lanes->len; i++) {
        pinnings[i] = (struct pinning){.lane = lanes->pdata[i], .region = region, .pages = pages};
        pinnings[i].thread = g_thread_try_new("register", pin_pages, &pinnings[i], NULL);
    }
    for (unsigned i = 0; i < lanes->len; i++) {
        if (pinnings[i].thread)
            g_thread_join(pinnings[i].thread);
        else
            pin_pages(&pinnings[i]);
    }
    /* The devices keep the pages, and this process need not. */
    madvise(mapping->bytes, mapping->size, MADV_DONTNEED);
    if (writable != MAP_FAILED)
        munmap(writable, mapping->size);
}

static int make_queues(struct lane *lane, const struct lane_region *region)
{
    const char *device = lane->rail->device;
    struct rd_error *error = &lane->error;

    lane->cq = ibv_create_cq(lane->open.context, LANE_DEPTH, NULL, NULL, 0);
    if (!lane->cq)
        return rd_fail(error, errno, "Cannot make a CQ on %s: %s.", device, g_strerror(errno));

    int r = rail_create_qp(&lane->open, lane->cq, region->is_source ? 1 : LANE_DEPTH, 0,
                           region->is_source ? IBV_ACCESS_REMOTE_READ : 0, &lane->qp,
                           &lane->endpoint, error);

    /* The daemon destroys a QP that it knows of as soon as this process is gone. */
    if (r < 0 || !lane->shared || (r = rdmad_region_report_qp(lane->shared, lane->qp)) == 0)
        return r;
    g_clear_pointer(&lane->qp, ibv_destroy_qp);
    return rd_fail(error, -r, "Cannot report a QP on %s: %s.", device, g_strerror(-r));
}

void lanes_open(GPtrArray *lanes, const struct lane_region *region)
{
    g_autoptr(GPtrArray) unshared = g_ptr_array_new();

    for (unsigned i = 0; i < lanes->len; i++) {
        struct lane *lane = lanes->pdata[i];

        if (!open_shared(lane, region) && rail_open(&lane->open, lane->rail, &lane->error) == 0)
            g_ptr_array_add(unshared, lane);
    }
    if (unshared->len > 0)
        register_here(unshared, region);
    for (unsigned i = 0; i < lanes->len; i++) {
        struct lane *lane = lanes->pdata[i];

        if (lane->mr)
            make_queues(lane, region);
    }
}

int lane_connect(struct lane *lane, const struct rail *far_rail, const struct endpoint *far)
{
    struct connection connection = {
        .far_rail = far_rail,
        .near = &lane->endpoint,
        .far = far,
        .timeout = ACK_TIMEOUT,
        .retries = RETRIES,
        .tos = lane->rail->tos,
    };

    return rail_connect_qp(&lane->open, lane->qp, &connection, &lane->error);
}

void lane_close(struct lane *lane)
{
    if (lane->qp && lane->shared)
        rdmad_region_destroy_qp(lane->shared, lane->qp);
    else if (lane->qp)
        ibv_destroy_qp(lane->qp);
    g_clear_pointer(&lane->cq, ibv_destroy_cq);
    if (lane->shared) {
        rdmad_region_detach(lane->shared);
    } else {
        g_clear_pointer(&lane->mr, ibv_dereg_mr);
        rail_close(&lane->open);
    }
    rd_error_clear(&lane->error);
    *lane = (struct lane){.rail = lane->rail};
}
