/* SPDX-License-Identifier: MIT */
/* The mr kind: registration and re-registration. */
#include "daemon/verbs/mr_source.h"

#include "daemon/base/log.h"
#include "daemon/verbs/vendor.h"

// clang-format off
#define REMOTE_ACCESS \
    {"remote_write", IBV_ACCESS_REMOTE_WRITE}, \
    {"remote_read", IBV_ACCESS_REMOTE_READ}, \
    {"remote_atomic", IBV_ACCESS_REMOTE_ATOMIC}

#define ACCESS \
    {"local_write", IBV_ACCESS_LOCAL_WRITE}, \
    REMOTE_ACCESS, \
    {"mw_bind", IBV_ACCESS_MW_BIND}, \
    {"zero_based", IBV_ACCESS_ZERO_BASED}, \
    {"hugetlb", IBV_ACCESS_HUGETLB}, \
    {"relaxed_ordering", IBV_ACCESS_RELAXED_ORDERING}
// clang-format on

const struct rd_name rd_remote_access_flags[] = {REMOTE_ACCESS, {0}};
const struct rd_name rd_access_flags[] = {ACCESS, {0}};
const struct rd_name rd_mr_access_flags[] = {ACCESS, {"on_demand", IBV_ACCESS_ON_DEMAND}, {0}};

/* These say how the memory was mapped and addressed, which re-registration leaves alone. */
#define FIXED_ACCESS (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB)

#define STATE(X) \
    X(SIZE, length, "How many bytes; null for a null MR", .nullable = true, .column = true) \
    X(HEX, iova, "Address of its first byte in work requests") \
    X(STRING, source, \
      "Where its memory comes from, such as new, memfd, region, dmabuf, dm or null") \
    X(U32, lkey, "Key for local access", .nullable = true, .hex = true, .column = true) \
    X(U32, rkey, "Key for remote access", .nullable = true, .hex = true, .column = true) \
    X(U32, handle, "The kernel's handle for it", .nullable = true) \
    X(BOOL, usable, "False, with no keys, after a re-registration or destroy that failed half-way")
RD_RESULT(state, STATE);

uint64_t rd_mr_access(const struct rd_object *mr)
{
    return RD_PARAMS_OF(mr, rd_mr_params)->access;
}

int rd_check_access(uint64_t access, struct rd_error *error)
{
    if (!(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ||
        (access & IBV_ACCESS_LOCAL_WRITE))
        return 0;
    return rd_fail_param(error, "access", "remote_write and remote_atomic need local_write too.");
}

static const char *first_flag(uint64_t access)
{
    return rd_name_of(rd_mr_access_flags, access & -access);
}

static int check_new(struct rd_call *call, struct rd_mr *mr)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);

    mr->source = rd_mr_source_choose(call);
    if (!mr->source)
        return -EINVAL;
    if (p->access & mr->source->refused_access)
        return rd_fail_param(call->error, "access", "%s access does not apply to %s.",
                             first_flag(p->access & mr->source->refused_access),
                             mr->source->description);
    if ((p->access & IBV_ACCESS_ON_DEMAND) &&
        !(call->device->info->attr.odp_caps.general_caps & IBV_ODP_SUPPORT))
        return rd_unsupported(call, "on-demand paging");
    mr->iova = p->iova;
    mr->access = p->access;
    return mr->source->measure(call, mr);
}

/* Whatever is bound to an MR holds its key, which re-registration may change. */
static int check_unused(struct rd_call *call)
{
    for (const GList *link = call->object->users.head; link; link = link->next) {
        const struct rd_edge *edge = link->data;
        struct rd_error_data *data = &call->error->data;

        if (edge->is_dropped || edge->user->is_doomed)
            continue;
        rd_fail(call->error, EBUSY, "%s cannot be re-registered while %s uses it.",
                call->object->id, edge->user->id);
        data->has_users = true;
        RD_LIST_ALLOCATE(data->users, 1);
        data->users.items[0] = g_strdup(edge->user->id);
        return -EBUSY;
    }
    return 0;
}

static int check_change(struct rd_call *call, const struct rd_mr *mr)
{
    uint64_t fixed = (rd_mr_access(call->object) ^ mr->access) & FIXED_ACCESS;
    int r = rd_need(call, &rd_kernel_verbs, call->method->name);

    if (r < 0)
        return r;
    if (!mr->source->map)
        return rd_fail(call->error, EOPNOTSUPP, "%s is %s, which cannot be re-registered.",
                       call->object->id, mr->source->description);
    if (fixed)
        return rd_fail_param(call->error, "access", "%s can be neither added to %s nor taken away.",
                             first_flag(fixed), call->object->id);
    /* The kernel may pin it all again, and so may the recovery from a failure. */
    call->extra_ms = 2 * rd_pinning_time_ms(mr->length);
    return check_unused(call);
}

static int check(struct rd_call *call)
{
    struct rd_mr *mr = RD_EXTRA_OF(call->object, rd_mr);
    int r = call->changes ? check_change(call, mr) : check_new(call, mr);

    if (r == 0)
        r = rd_mr_check_writing(call->object, rd_mr_access(call->object), call->error);
    return r < 0 ? r : rd_check_access(rd_mr_access(call->object), call->error);
}

static void record_keys(struct rd_object *object)
{
    const struct rd_mr *own = RD_EXTRA_OF(object, rd_mr);
    const struct ibv_mr *mr = RD_HW_OF(object, ibv_mr);
    struct state *state = RD_STATE_OF(object, state);

    state->usable = state->has_lkey = !own->is_unusable;
    state->has_rkey = state->has_handle = state->usable && state->has_length;
    if (!state->usable)
        return;
    state->lkey = mr->lkey;
    state->rkey = mr->rkey;
    state->handle = mr->handle;
}

static int enroll_mapped(struct rd_call *call, const struct rd_mr *mr)
{
    const struct rd_verbs_ops *ops = rd_verbs_ops_of(call->object);

    return RD_CREATED(call, ibv_mr,
                      (ops->reg_mr ? ops->reg_mr : ibv_reg_mr_iova2)(
                          mr->pd, mr->memory.address, mr->length, mr->iova, mr->access));
}

static int create(struct rd_call *call)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    struct state *state = RD_STATE_OF(call->object, state);
    struct rd_mr *mr = RD_EXTRA_OF(call->object, rd_mr);
    int r = mr->source->map ? mr->source->map(call, mr) : 0;

    mr->pd = RD_HW_OF(p->pd, ibv_pd);
    if (r == 0)
        r = mr->source->map ? enroll_mapped(call, mr) : mr->source->enroll(call, mr);
    if (r < 0)
        return r;
    state->iova = mr->iova;
    state->source = g_strdup(mr->source->name);
    if (mr->length != RD_MR_ENDLESS)
        RD_SET(state, length, mr->length);
    record_keys(call->object);
    return 0;
}

static int destroy(struct rd_call *call)
{
    struct rd_object *object = call->object;
    const struct rd_verbs_ops *ops = rd_verbs_ops_of(object);
    struct rd_mr *mr = RD_EXTRA_OF(object, rd_mr);

    if (!ops->dereg_mr)
        return object->hw ? rd_status(ibv_dereg_mr(RD_HW_OF(object, ibv_mr))) : 0;

    int r = ops->dereg_mr(RD_HW_OF(object, ibv_mr), &mr->is_unusable);

    if (r < 0)
        record_keys(object);
    return r;
}

/* Replaces a registration that cannot be trusted. The memory and its bytes stay. */
static int register_again(struct rd_call *call, struct rd_mr *mr, struct ibv_pd *pd,
                          uint64_t access)
{
    int r = destroy(call);

    if (r == 0) {
        struct rd_mr wanted = *mr;

        wanted.pd = pd;
        wanted.access = access;
        r = enroll_mapped(call, &wanted);
    }
    mr->is_unusable = r < 0;
    return r;
}

/* The verbs forbid any further use of an MR whose re-registration the device has failed. */
static int recover(struct rd_call *call, struct rd_mr *mr, int failure)
{
    rd_fail(call->error, -failure, "Re-registering %s failed on %s: %s.", call->object->id,
            call->device->name, g_strerror(-failure));
    if (register_again(call, mr, mr->pd, mr->access) == 0)
        return rd_error_hint(call->error, "It has been registered again as it was, but its keys "
                                          "may have changed: see mr.get.");
    rd_log(LOG_WARNING, "%s is unusable after a failed re-registration.", call->object->id);
    return rd_error_hint(call->error, "It is unusable now, but keeps its bytes. Another mr.modify "
                                      "registers them again.");
}

/* A change of translation is not offered: it would make the daemon's address the MR's iova. */
static int reregister(struct rd_call *call, struct rd_mr *mr, struct ibv_pd *pd, uint64_t access)
{
    int flags = (pd != mr->pd ? IBV_REREG_MR_CHANGE_PD : 0) |
                (access != mr->access ? IBV_REREG_MR_CHANGE_ACCESS : 0);

    if (!flags)
        return 0;

    int outcome = ibv_rereg_mr(RD_HW_OF(call->object, ibv_mr), flags, pd, NULL, 0,
                               access != mr->access ? (int)access : 0);

    if (outcome == 0)
        return 0;

    int r = rd_name_feature(call, rd_errno(), "MR re-registration");

    /* In these cases nothing has reached the device. */
    if (r == -EOPNOTSUPP || outcome == IBV_REREG_MR_ERR_INPUT)
        return r;
    return recover(call, mr, r);
}

static int modify(struct rd_call *call)
{
    const struct rd_mr_params *p = RD_PARAMS_OF(call, rd_mr_params);
    struct rd_mr *mr = RD_EXTRA_OF(call->object, rd_mr);
    int r = mr->is_unusable ? register_again(call, mr, RD_HW_OF(p->pd, ibv_pd), p->access)
                            : reregister(call, mr, RD_HW_OF(p->pd, ibv_pd), p->access);

    if (r == 0) {
        mr->pd = RD_HW_OF(p->pd, ibv_pd);
        mr->access = p->access;
    }
    record_keys(call->object);
    return r;
}

static void release(struct rd_object *object)
{
    rd_memory_release(&RD_EXTRA_OF(object, rd_mr)->memory);
}

static const struct rd_kind kind = {
    .name = "mr",
    .doc = "Memory region: memory that a device may read and write",
    .params = rd_mr_params_record,
    .state = state_record,
    RD_EXTRA(rd_mr),
    .needs.feature = &rd_basic_verbs,
    .check = check,
    .create = create,
    .modify = modify,
    .destroy = destroy,
    .release = release,
};

RD_MODULE(mr, .kind = &kind);
