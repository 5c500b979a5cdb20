/* SPDX-License-Identifier: MIT */
/* The msi_vector kind: an interrupt of a VFIO device. */
#include "daemon/vfio/msi_vector.h"

#include "daemon/base/loop.h"
#include "daemon/vfio/vfio.h"

#include <infiniband/mlx5dv.h>
#include <sys/eventfd.h>

#define STATE(X) \
    X(U32, vector, "Its number", .column = true) \
    X(COUNT, interrupts, "How many the daemon has taken", .column = true)
RD_RESULT(state, STATE);

struct vector {
    struct event *watch;
    GSList *listeners;
    _Atomic uint64_t interrupts; /* the loop counts, and a worker reports */
};

void rd_msi_listen(struct rd_object *vector, struct rd_msi_listener *listener)
{
    struct vector *own = RD_EXTRA_OF(vector, vector);

    own->listeners = g_slist_append(own->listeners, listener);
}

void rd_msi_unlisten(struct rd_object *vector, struct rd_msi_listener *listener)
{
    struct vector *own = RD_EXTRA_OF(vector, vector);

    own->listeners = g_slist_remove(own->listeners, listener);
}

const struct rd_feature rd_vfio_interrupts = {
    "Those need a VFIO device. Here, use an event_channel."};

static int check(struct rd_call *call)
{
    call->cost.descriptors = 1;
    return 0;
}

static int create(struct rd_call *call)
{
    struct mlx5dv_devx_msi_vector *vector = mlx5dv_devx_alloc_msi_vector(call->verbs);
    int r = RD_CREATED(call, mlx5dv_devx_msi_vector, vector);

    if (vector)
        RD_STATE_OF(call->object, state)->vector = vector->vector;
    if (r != -ENOSPC)
        return r;
    rd_fail(call->error, ENOSPC, "All %d vectors of %s are taken; the daemon itself has two.",
            call->verbs->num_comp_vectors, call->device->name);
    return rd_error_hint(call->error, "Several EQs can share one.");
}

static int refresh(struct rd_call *call)
{
    const struct vector *own = RD_EXTRA_OF(call->object, vector);

    RD_STATE_OF(call->object, state)->interrupts = own->interrupts;
    return 0;
}

static int destroy(struct rd_call *call)
{
    return rd_status(mlx5dv_devx_free_msi_vector(RD_HW_OF(call->object, mlx5dv_devx_msi_vector)));
}

static void on_interrupt(int fd, short what G_GNUC_UNUSED, void *data)
{
    struct vector *own = data;
    eventfd_t count = 0;

    eventfd_read(fd, &count);
    own->interrupts += count;
    for (GSList *link = own->listeners; link; link = link->next)
        ((struct rd_msi_listener *)link->data)->on_interrupt(link->data);
}

static void attach(struct rd_object *object)
{
    const struct mlx5dv_devx_msi_vector *vector = RD_HW_OF(object, mlx5dv_devx_msi_vector);
    struct vector *own = RD_EXTRA_OF(object, vector);

    own->watch = rd_watch_readable(vector->fd, on_interrupt, own);
}

static void detach(struct rd_object *object)
{
    g_clear_pointer(&RD_EXTRA_OF(object, vector)->watch, event_free);
}

static const struct rd_kind kind = {
    .name = "msi_vector",
    .doc = "Interrupt vector for event queues (VFIO)",
    .params = rd_empty_record,
    .state = state_record,
    RD_EXTRA(vector),
    .role = RD_ADMIN,
    .needs = {&rd_vfio_interrupts, "MSI vectors and event queues of your own"},
    .check = check,
    .create = create,
    .refresh = refresh,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
};

RD_MODULE(msi_vector, .kind = &kind);
