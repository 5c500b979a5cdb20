/* SPDX-License-Identifier: MIT */
/* Registering a region on a device, and finding that registration again. */
#include "daemon/region/registration.h"

#include "common/uverbs.h"
#include "daemon/base/fd_store.h"
#include "daemon/device/device.h"
#include "daemon/region/handles.h"
#include "daemon/region/publish.h"
#include "daemon/region/record.h"
#include "daemon/region/region_object.h"
#include "daemon/region/region_reconcile.h"

#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>

struct rd_registration *rd_registration_add(struct rd_region *region, const char *device_name,
                                            uint64_t node_guid)
{
    struct rd_registration *registration = g_new0(struct rd_registration, 1);

    registration->region = region;
    registration->keys.device = g_strdup(device_name);
    registration->keys.node_guid = node_guid;
    registration->primary = registration;
    registration->companions = g_ptr_array_new();
    registration->inherited_fd = -1;
    registration->own_handles = rd_handles_new();
    registration->objects = g_ptr_array_new_with_free_func(g_free);
    registration->was_registered = true;
    g_ptr_array_add(region->registrations, registration);
    return registration;
}

void rd_registration_free(struct rd_registration *registration)
{
    rd_registration_place(registration, NULL);
    g_ptr_array_unref(registration->companions);
    g_array_unref(registration->own_handles);
    g_ptr_array_unref(registration->objects);
    rd_error_clear(&registration->problem);
    g_free(registration->keys.device);
    g_free(registration->keys.pci_address);
    g_free(registration);
}

static bool is_companion(const struct rd_registration *registration)
{
    return registration->primary != registration;
}

void rd_registration_place(struct rd_registration *registration, struct rd_device *device)
{
    g_clear_pointer(&registration->context, rd_context_unref);
    if (!device)
        return;
    if (device->info->parent && !registration->keys.pci_address)
        registration->keys.pci_address = g_strdup(device->info->pci_address);
    registration->context = is_companion(registration)
                                ? rd_context_ref(registration->primary->context)
                                : rd_context_new(device, registration->region->object);
}

/*
 * Virtual functions may have no GUID or all the same one, and one that leaves passes its name on.
 * Then the PCI address tells, and only for a subfunction the name.
 */
struct rd_device *rd_registration_find_device(const struct rd_registration *registration)
{
    const struct rd_registration_keys *keys = &registration->primary->keys;
    struct rd_device *found = NULL;
    size_t candidates = 0;

    RD_EACH_IN (rd_device, device, rd_devices()) {
        if (!device->is_usable || !rd_device_has(device, &rd_kernel_verbs) ||
            device->node_guid != keys->node_guid)
            continue;
        if (keys->pci_address && (!device->node_guid || device->shares_guid)) {
            if (g_strcmp0(device->info->pci_address, keys->pci_address) == 0)
                return device;
            continue;
        }
        if (strcmp(device->name, keys->device) == 0)
            return device;
        found = device;
        candidates++;
    }
    return candidates == 1 && keys->node_guid && !found->shares_guid ? found : NULL;
}

bool rd_registration_is_on(const struct rd_registration *registration,
                           const struct rd_device *device)
{
    return device == rd_registration_find_device(registration) ||
           (registration->context && registration->context->device == device);
}

bool rd_registration_is_inherited(const struct rd_registration *registration)
{
    return is_companion(registration) ? rd_registration_is_shared(registration) && !registration->mr
                                      : registration->inherited_fd >= 0;
}

/* Closes the event descriptor: attachers' events could arrive on it, with their pointers. */
static void refuse_events(struct ibv_context *verbs)
{
    close(verbs->async_fd);
    verbs->async_fd = -1;
}

static bool can_share(const struct rd_registration *registration)
{
    struct ibv_pd *pd = registration->pd;
    struct ibv_pd *again = rd_device_has(registration->context->device, &rd_shared_contexts)
                               ? ibv_import_pd(pd->context, pd->handle)
                               : NULL;

    if (again)
        ibv_unimport_pd(again);
    return again != NULL;
}

/* libmlx5 allocates doorbell pages when it opens a context, and frees them by handle at the end. */
static void note_own_handles(struct rd_registration *registration, const GArray *others_doorbells)
{
    g_autoptr(GArray) doorbells = rd_handles_new();
    const struct rd_handle own[] = {{UVERBS_OBJECT_PD, registration->pd->handle},
                                    {UVERBS_OBJECT_MR, registration->mr->handle}};

    g_array_set_size(registration->own_handles, 0);
    g_array_append_vals(registration->own_handles, own, G_N_ELEMENTS(own));
    rd_handles_list(registration->pd->context->cmd_fd, MLX5_IB_OBJECT_UAR, doorbells);
    RD_EACH_OF (rd_handle, handle, doorbells) {
        if (!others_doorbells || !rd_handles_contain(others_doorbells, *handle))
            g_array_append_val(registration->own_handles, *handle);
    }
}

static void note_keys(struct rd_registration *registration)
{
    struct rd_registration_keys *keys = &registration->keys;

    keys->pd_handle = registration->pd->handle;
    keys->mr_handle = registration->mr->handle;
    keys->lkey = registration->mr->lkey;
    keys->rkey = registration->mr->rkey;
    if (is_companion(registration)) {
        keys->epoch = registration->primary->keys.epoch;
    } else if (can_share(registration)) {
        keys->epoch = g_random_int_range(1, INT32_MAX);
        note_own_handles(registration, NULL);
    }
}

static int fail_and_close(struct rd_registration *registration, int r, const char *doing)
{
    rd_fail(&registration->problem, -r, "%s the region failed on %s: %s.", doing,
            registration->context->device->name, g_strerror(-r));
    rd_registration_close(registration);
    return r;
}

static struct ibv_pd *open_pd(struct rd_context *context)
{
    context->verbs = ibv_open_device(context->device->verbs);
    if (!context->verbs)
        return NULL;
    refuse_events(context->verbs);
    return ibv_alloc_pd(context->verbs);
}

int rd_registration_create(struct rd_registration *registration, const struct rd_memory *mapping)
{
    errno = 0;
    registration->pd =
        is_companion(registration) ? registration->primary->pd : open_pd(registration->context);
    if (!registration->pd)
        return fail_and_close(registration, rd_errno(), "Opening a context for");
    registration->mr =
        ibv_reg_mr_iova2(registration->pd, mapping->address, mapping->length,
                         registration->region->range.start, rd_region_access(registration->region));
    if (!registration->mr) {
        int r = fail_and_close(registration, rd_errno(), "Registering");

        if (r == -ENOMEM)
            rd_explain_memlock(mapping->length, &registration->problem);
        return r;
    }
    note_keys(registration);
    rd_error_clear(&registration->problem);
    return 0;
}

/* Handles are reused, so check the MR. It keeps its PD alive, so that checks the PD too. */
static bool is_as_stored(const struct rd_registration *registration)
{
    const struct ibv_mr *mr = registration->mr;

    return mr->lkey == registration->keys.lkey && mr->rkey == registration->keys.rkey &&
           mr->length == registration->region->size;
}

static struct ibv_pd *import_pd(const struct rd_registration *registration)
{
    struct rd_context *context = registration->context;

    context->verbs = rd_import_context(registration->inherited_fd);
    if (!context->verbs)
        return NULL;
    refuse_events(context->verbs);
    return ibv_import_pd(context->verbs, registration->keys.pd_handle);
}

static int import_objects(struct rd_registration *registration)
{
    errno = 0;
    registration->pd =
        is_companion(registration) ? registration->primary->pd : import_pd(registration);
    if (registration->pd)
        registration->mr = ibv_import_mr(registration->pd, registration->keys.mr_handle);
    if (!registration->mr)
        return rd_errno();
    return is_as_stored(registration) ? 0 : -ESTALE;
}

static bool may_pass(int r)
{
    return r == -ENOMEM || r == -EMFILE || r == -ENFILE || r == -EAGAIN || r == -EBUSY ||
           r == -EINTR || r == -ETIMEDOUT;
}

int rd_registration_import(struct rd_registration *registration)
{
    g_autoptr(GArray) others_doorbells = rd_handles_new();

    if (!is_companion(registration))
        rd_handles_list(registration->inherited_fd, MLX5_IB_OBJECT_UAR, others_doorbells);

    int r = import_objects(registration);

    if (r < 0) {
        fail_and_close(registration, r, "Importing");
        if (may_pass(r))
            return r;
        rd_registration_forget(registration);
        return -ESTALE;
    }
    rd_error_clear(&registration->problem);
    if (is_companion(registration))
        return 0;
    close(registration->inherited_fd);
    registration->inherited_fd = -1;
    note_own_handles(registration, others_doorbells);
    rd_region_objects_adopt(registration);
    registration->needs_reap = true;
    return 0;
}

void rd_registration_close(struct rd_registration *registration)
{
    RD_EACH_IN (rd_registration, companion, registration->companions)
        rd_registration_close(companion);
    rd_region_objects_let_go(registration);
    if (is_companion(registration))
        registration->pd = NULL;
    if (rd_registration_is_shared(registration)) {
        g_clear_pointer(&registration->mr, ibv_unimport_mr);
        g_clear_pointer(&registration->pd, ibv_unimport_pd);
    } else {
        g_clear_pointer(&registration->mr, ibv_dereg_mr);
        g_clear_pointer(&registration->pd, ibv_dealloc_pd);
    }
    if (registration->context && !is_companion(registration))
        g_clear_pointer(&registration->context->verbs, ibv_close_device);
}

void rd_registration_destroy_windows(const struct rd_registration *registration)
{
    rd_handles_replace_windows(registration->mr->context->cmd_fd, registration->pd->handle);
}

void rd_registration_revoke(struct rd_registration *registration)
{
    bool has_windows = !is_companion(registration) ||
                       (rd_region_params(registration->region)->access & IBV_ACCESS_MW_BIND);

    if (registration->mr && rd_registration_is_shared(registration)) {
        /* An attacher's window would keep the memory within its peers' reach. */
        if (has_windows)
            rd_registration_destroy_windows(registration);
        if (ibv_dereg_mr(registration->mr) == 0)
            registration->mr = NULL;
    }
    /* A companion's MR that could not be destroyed would otherwise last as long as the context. */
    if (is_companion(registration) && rd_registration_is_shared(registration))
        registration->primary->needs_reap = true;
    rd_registration_close(registration);
}

static char *stored_name(const struct rd_registration *registration)
{
    return rd_record_context_name(registration->region->object->number, registration->keys.epoch);
}

int rd_registration_keep(struct rd_registration *registration, struct rd_error *error)
{
    g_autofree char *name = stored_name(registration);

    /* A context that cannot be imported would only keep its device from leaving. */
    if (!rd_registration_is_shared(registration) || is_companion(registration) ||
        !rd_regions_are_kept())
        return 0;
    return rd_fd_store_put(name, &registration->context->verbs->cmd_fd, 1, error);
}

void rd_registration_forget(struct rd_registration *registration)
{
    g_autofree char *name = stored_name(registration);

    RD_EACH_IN (rd_registration, companion, registration->companions)
        rd_registration_forget(companion);
    if (!is_companion(registration)) {
        rd_fd_store_remove(name);
        rd_region_objects_forget(registration);
    }
    if (registration->inherited_fd >= 0)
        close(registration->inherited_fd);
    registration->inherited_fd = -1;
    registration->keys.epoch = 0;
    registration->needs_reap = false;
    registration->leftovers = 0;
    registration->orphans = (struct rd_orphans){0};
}

void rd_registration_inherit(struct rd_registration *registration)
{
    g_autofree char *name = stored_name(registration);

    if (!is_companion(registration))
        registration->inherited_fd = rd_fd_store_take(name);
    if (registration->primary->inherited_fd < 0 ||
        registration->primary->keys.epoch != registration->keys.epoch)
        registration->keys.epoch = 0;
}
