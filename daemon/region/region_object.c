/* SPDX-License-Identifier: MIT */
/* Objects in a region's context: storing, destroying and adopting them. */
#include "daemon/region/region_object.h"

#include "daemon/base/fd_store.h"
#include "daemon/base/thread.h"
#include "daemon/recovery/discard.h"
#include "daemon/region/record.h"
#include "daemon/region/region_object_record.h"

#include <fcntl.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static GQueue restored_declared;

struct rd_registration *rd_region_object_home(const struct rd_object *object)
{
    const struct rd_region *region = RD_EXTRA_OF(object->context->lender, rd_region);

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        if (registration->context == object->context)
            return registration;
    }
    return NULL;
}

struct rd_region_object *rd_region_object_of(const struct rd_object *object)
{
    const struct rd_registration *home = rd_region_object_home(object);

    if (!home)
        return NULL;
    RD_EACH_IN (rd_region_object, kept, home->objects) {
        if (kept->object == object)
            return kept;
    }
    return NULL;
}

bool rd_region_object_is_called(const struct rd_object *object, const char *text)
{
    rd_assert_on_loop();
    g_autofree char *path =
        object->name ? g_strconcat(object->owner->name, "/", object->name, NULL) : NULL;

    return strcmp(text, object->id) == 0 || g_strcmp0(text, object->name) == 0 ||
           g_strcmp0(text, path) == 0;
}

static char *birth_name(const struct rd_registration *registration)
{
    return rd_record_fd_name(registration->region, "birth-%u", registration->keys.epoch);
}

static void forget_birth(const struct rd_registration *registration)
{
    g_autofree char *name = birth_name(registration);

    rd_fd_store_remove(name);
}

/* Maps the buffers from a stored memfd, so that the kernel's answer outlasts a crash. */
static int map_birth(const struct rd_registration *home, struct rd_devx_birth **birth,
                     struct rd_error *error)
{
    g_autofree char *name = birth_name(home);
    int fd = memfd_create("rdmad-birth", MFD_CLOEXEC);
    int r = fd < 0 ? rd_errno() : -posix_fallocate(fd, 0, sizeof(**birth));

    if (r == 0 && rd_regions_are_kept())
        r = rd_fd_store_put(name, &fd, 1, error);
    if (r == 0) {
        *birth = mmap(NULL, sizeof(**birth), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        r = *birth == MAP_FAILED ? rd_errno() : 0;
    }
    if (fd >= 0)
        close(fd);
    return r;
}

int rd_region_object_create_devx(struct rd_call *call, const struct rd_bytes *in, uint8_t *out,
                                 struct rd_handle *handle)
{
    const struct rd_registration *home = rd_region_object_home(call->object);
    struct rd_devx_birth *birth = NULL;
    int r = map_birth(home, &birth, call->error);

    if (r == 0) {
        r = rd_handle_create_devx(call->verbs->cmd_fd, in, birth);
        memcpy(out, birth->out, sizeof(birth->out));
        if (r == 0 && !rd_devx_was_born(birth, handle))
            r = -EPROTO;
        munmap(birth, sizeof(*birth));
    }
    if (r < 0)
        forget_birth(home);
    return r;
}

int rd_region_object_enter(struct rd_call *call, struct rd_handle handle)
{
    rd_assert_on_worker();
    struct rd_registration *home = rd_region_object_home(call->object);
    struct rd_region_object kept = {
        .object = call->object, .handle = handle, .was_declared = call->session->applies_set};
    int r = rd_registration_is_shared(home)
                ? rd_region_object_store(home, &kept, call->params, call->error)
                : rd_unsupported(call, "sharing a region's context");

    forget_birth(home);
    if (r < 0)
        return r;
    g_ptr_array_add(home->objects, g_memdup2(&kept, sizeof(kept)));
    g_array_append_val(home->own_handles, handle);
    return 0;
}

int rd_region_object_update(struct rd_call *call)
{
    rd_assert_on_worker();
    return rd_region_object_store(rd_region_object_home(call->object),
                                  rd_region_object_of(call->object), call->params, call->error);
}

int rd_region_object_destroy(struct rd_call *call)
{
    rd_assert_on_worker();
    struct rd_registration *home = rd_region_object_home(call->object);
    struct rd_region_object *kept = rd_region_object_of(call->object);
    int r = rd_handle_destroy(call->verbs->cmd_fd, kept->handle);

    /* After ENOENT, an attacher has destroyed it. */
    if (r < 0 && r != -ENOENT && !call->context->is_lost)
        return r;
    rd_region_object_unstore(home, call->object->number);
    rd_handles_remove(home->own_handles, kept->handle);
    g_ptr_array_remove(home->objects, kept);
    return 0;
}

void rd_region_objects_let_go(struct rd_registration *registration)
{
    rd_assert_on_worker();
    for (guint i = registration->objects->len; i-- > 0;) {
        const struct rd_region_object *kept = registration->objects->pdata[i];

        if (!kept->is_missing && kept->object->kind->release)
            kept->object->kind->release(kept->object);
        kept->object->hw = NULL;
    }
}

void rd_region_objects_forget(struct rd_registration *registration)
{
    rd_assert_on_worker();
    forget_birth(registration);
    RD_EACH_IN (rd_region_object, kept, registration->objects) {
        if (kept->is_sought)
            rd_region_object_note_gone(registration, kept);
        kept->is_sought = false;
        /* Those that were to be adopted must not be taken for objects of the next context. */
        kept->is_missing = true;
    }
    rd_region_objects_unstore_all(registration);
    registration->has_unreadable_objects = false;
}

/* An object that uses a missing or unrestored one fails in the same way. */
static int check_used(const struct rd_object *object, struct rd_error *error)
{
    int r = 0;

    for (const GSList *link = object->uses; link; link = link->next) {
        const struct rd_object *used = ((struct rd_edge *)link->data)->used;
        const struct rd_region_object *kept =
            rd_is_region_object(used) ? rd_region_object_of(used) : NULL;

        if (kept && kept->problem)
            r = rd_fail(error, EAGAIN, "It uses %s, which is not restored.", used->id);
        else if (kept && kept->is_missing)
            return -ESTALE;
    }
    return r;
}

static void adopt(struct rd_registration *home, struct rd_region_object *kept)
{
    struct rd_object *object = kept->object;
    g_auto(rd_error) error = {0};
    struct rd_call call = {.object = object,
                           .context = home->context,
                           .device = home->context->device,
                           .verbs = home->context->verbs,
                           .params = object->params,
                           .error = &error};
    int r = check_used(object, &error);

    if (r == 0)
        r = object->kind->adopt(&call);
    kept->is_missing = r < 0;
    kept->is_sought = false;
    kept->cost = call.cost;
    if (r == -ESTALE)
        rd_region_object_note_gone(home, kept);
    else
        g_array_append_val(home->own_handles, kept->handle);
    if (r < 0 && r != -ESTALE)
        kept->problem = g_strdup_printf("It is left as it is: %s",
                                        error.message ? error.message : g_strerror(-r));
}

/* An unreadable record hides its handle, so protect all of the types that it could have. */
static void spare_all_candidates(struct rd_registration *registration)
{
    static const uint16_t types[] = {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_OBJECT_DEVX_UMEM,
                                     MLX5_IB_OBJECT_VAR, UVERBS_OBJECT_DM};

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        rd_handles_list(registration->context->verbs->cmd_fd, types[i], registration->own_handles);
}

static void destroy_unrecorded(const struct rd_registration *registration)
{
    g_autofree char *name = birth_name(registration);
    int fd = rd_fd_store_take(name);
    struct rd_devx_birth birth;
    struct rd_handle handle;

    if (fd < 0)
        return;

    bool is_orphan = pread(fd, &birth, sizeof(birth), 0) == sizeof(birth) &&
                     rd_devx_was_born(&birth, &handle) &&
                     !rd_handles_contain(registration->own_handles, handle);

    close(fd);
    /* First, so that no later run destroys this handle again after it has been reused. */
    rd_fd_store_remove(name);
    if (is_orphan)
        rd_handle_destroy(registration->context->verbs->cmd_fd, handle);
}

void rd_region_objects_adopt(struct rd_registration *registration)
{
    rd_assert_on_worker();
    if (registration->has_unreadable_objects)
        spare_all_candidates(registration);
    RD_EACH_IN (rd_region_object, kept, registration->objects)
        adopt(registration, kept);
    destroy_unrecorded(registration);
}

static void mark_released(struct rd_object *object)
{
    rd_object_set_attached(object, false);
    rd_object_set_cost(object, (struct rd_cost){0}, RD_ADMIN, NULL);
    object->is_released = true;
}

static void settle(const struct rd_region_object *kept)
{
    struct rd_object *object = kept->object;

    rd_object_settle(object, kept->cost);
    rd_discard_note_restored(object);
    if (object->was_declared && !rd_is_discarded(object->number))
        g_queue_push_tail(&restored_declared, rd_object_ref(object));
}

struct rd_object *rd_region_objects_take_declared(void)
{
    rd_assert_on_loop();
    return g_queue_pop_head(&restored_declared);
}

void rd_region_objects_publish(struct rd_registration *registration)
{
    rd_assert_on_loop();
    GPtrArray *objects = registration->objects;

    for (guint i = objects->len; i-- > 0;) {
        const struct rd_region_object *kept = objects->pdata[i];

        if (registration->mr && !kept->is_missing)
            continue;
        if (kept->problem)
            rd_region_object_hold(registration, kept);
        g_free(kept->problem);
        if (kept->object->phase == RD_PLANNED)
            rd_object_remove(kept->object);
        else
            mark_released(kept->object);
        g_ptr_array_remove_index(objects, i);
    }
    RD_EACH_IN (rd_region_object, kept, objects) {
        if (kept->object->phase == RD_PLANNED)
            settle(kept);
    }
}
