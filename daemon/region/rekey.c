/* SPDX-License-Identifier: MIT */
/* Exchanging a region's MRs for ones that only read. */
#include "daemon/region/rekey.h"

#include "daemon/base/log.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/region/handles.h"
#include "daemon/region/pages.h"
#include "daemon/region/publish.h"
#include "daemon/region/registration.h"

struct rd_rekeying {
    struct rd_region *region;
    struct ibv_mr *others[]; /* for each registration, the MR that it does not use; may be NULL */
};

static void exchange(struct rd_registration *registration, struct ibv_mr **other)
{
    struct ibv_mr *mr = *other;

    RD_EACH_OF (rd_handle, own, registration->own_handles) {
        if (own->type == UVERBS_OBJECT_MR && own->number == registration->mr->handle)
            own->number = mr->handle;
    }
    *other = registration->mr;
    registration->mr = mr;
    registration->keys.mr_handle = mr->handle;
    registration->keys.lkey = mr->lkey;
    registration->keys.rkey = mr->rkey;
}

static int register_again(struct rd_registration *registration, const struct rd_memory *mapping,
                          struct ibv_mr **other, struct rd_error *error)
{
    const struct rd_region *region = registration->region;

    if (rd_registration_is_inherited(registration))
        return rd_fail(error, EAGAIN, "Region %s has yet to get its keys on %s back.",
                       rd_region_label(region), registration->keys.device);
    if (!rd_registration_is_live(registration))
        return 0;
    errno = 0;
    *other = ibv_reg_mr_iova2(registration->pd, mapping->address, mapping->length,
                              region->range.start, rd_region_access(region));
    if (*other) {
        exchange(registration, other);
        return 0;
    }

    int r = rd_errno();

    rd_fail(error, -r, "Registering the region for reading only failed on %s: %s.",
            registration->keys.device, g_strerror(-r));
    if (r == -ENOMEM)
        rd_explain_memlock(mapping->length, error);
    return r;
}

struct rd_rekeying *rd_rekey_begin(struct rd_region *region, struct rd_error *error)
{
    rd_assert_on_worker();
    guint count = region->registrations->len;
    struct rd_rekeying *rekeying = g_malloc0(sizeof(*rekeying) + count * sizeof(struct ibv_mr *));
    struct rd_memory mapping = {0};

    rekeying->region = region;
    if (count == 0 || rd_region_access(region) == rd_region_params(region)->access)
        return rekeying;

    int r = rd_pages_map(region, &mapping, error);

    for (guint i = 0; r == 0 && i < count; i++)
        r = register_again(region->registrations->pdata[i], &mapping, &rekeying->others[i], error);
    rd_memory_release(&mapping);
    if (r == 0)
        return rekeying;
    rd_rekey_end(rekeying, false);
    return NULL;
}

static void destroy(struct rd_registration *registration, struct ibv_mr *mr)
{
    int r = ibv_dereg_mr(mr);

    if (r == 0)
        return;
    rd_log(LOG_WARNING, "The MR with rkey %#x, which region %s no longer uses, stays on %s: %s.",
           mr->rkey, rd_region_label(registration->region), registration->keys.device,
           g_strerror(r));
    if (!rd_registration_is_shared(registration))
        return;
    ibv_unimport_mr(mr);
    registration->primary->needs_reap = true;
}

void rd_rekey_end(struct rd_rekeying *rekeying, bool stands)
{
    const GPtrArray *registrations = rekeying->region->registrations;

    for (guint i = 0; i < registrations->len; i++) {
        struct rd_registration *registration = registrations->pdata[i];

        if (!rekeying->others[i])
            continue;
        if (!stands)
            exchange(registration, &rekeying->others[i]);
        /* A window that is bound to the old MR would keep it, and its own rights. */
        if (stands && (rd_region_params(rekeying->region)->access & IBV_ACCESS_MW_BIND))
            rd_registration_destroy_windows(registration);
        destroy(registration, rekeying->others[i]);
    }
    g_free(rekeying);
}
