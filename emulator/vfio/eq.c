/* SPDX-License-Identifier: MIT */
/* Event queues. All of a UAR's share one arm register, whose writes polling would lose: so every
 * entry interrupts. */

#include "common/prm/eq.h"
#include "emulator/verbs/queues.h"

#include "emulator/vfio/vfio.h"

enum {
    FIRST_EQN = 16,
    LAST_EQN = 255,
    LOG_MAX_ENTRIES = 22,
};

struct eq {
    struct object object;
    unsigned eqn, vector;
    uint32_t size, produced;
    uint64_t page_bytes;
    uint8_t *command; /* a copy of CREATE_EQ, for its event mask and pages */
};

static void release_eq(struct object *object)
{
    g_free(((struct eq *)object)->command);
}

static void dump_eq(const struct object *object, json_object *to)
{
    const struct eq *eq = (const struct eq *)object;
    json_object *events = dump_array(to, "events");

    for (unsigned type = 0; type < PRM_EQ_EVENT_TYPES; type++)
        if (prm_get(eq->command, PRM_EQ_WANTS(type)))
            json_object_array_add(events, json_object_new_uint64(type));
    dump_number(to, "eqn", eq->eqn);
    dump_number(to, "vector", eq->vector);
    dump_number(to, "entries", eq->size);
    dump_number(to, "produced", eq->produced);
}

static const struct object_type eq_type = {
    .name = "eq",
    .size = sizeof(struct eq),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .release = release_eq,
    .dump = dump_eq,
};

struct object *eq_find(const struct device *device, uint64_t eqn)
{
    g_autoptr(GList) all = objects_of_type(device, &eq_type);

    for (GList *link = all; link; link = link->next)
        if (((struct eq *)link->data)->eqn == eqn)
            return link->data;
    return NULL;
}

/* The ownership byte is written last, since the driver may be reading. */
static void eq_post(struct object *object, const uint8_t *eqe)
{
    struct eq *eq = (struct eq *)object;
    const struct function *function = object->device->group->function;
    uint64_t offset = (uint64_t)(eq->produced % eq->size) * PRM_EQE_BYTES;
    uint64_t address =
        page_list_get(eq->command + PRM_CREATE_EQ_IN_BYTES, offset / eq->page_bytes) +
        offset % eq->page_bytes;
    uint8_t owner = eq->produced++ / eq->size % 2;

    if (container_write(function->container, address, eqe, PRM_EQE_BYTES - 1) &&
        container_write(function->container, address + PRM_EQE_BYTES - 1, &owner, 1))
        function_interrupt(function, eq->vector);
}

void eq_broadcast(const struct device *device, const uint8_t *eqe)
{
    g_autoptr(GList) all = objects_of_type(device, &eq_type);

    for (GList *link = all; link; link = link->next)
        if (prm_get(((struct eq *)link->data)->command, PRM_EQ_WANTS(prm_get(eqe, PRM_EQE_TYPE))))
            eq_post(link->data, eqe);
}

void eq_post_completion(const struct object *cq)
{
    uint8_t eqe[PRM_EQE_BYTES] = {0};

    prm_set(eqe, PRM_EQE_TYPE, PRM_EVENT_COMPLETION);
    prm_set(eqe, PRM_EQE_NUMBER, cq->number);
    for (unsigned i = 0; i < cq->uses->len; i++)
        if (((struct object *)cq->uses->pdata[i])->type == &eq_type)
            eq_post(cq->uses->pdata[i], eqe);
}

static enum prm_status create_eq(struct mailbox *box)
{
    unsigned log_size = prm_get(box->in, PRM_EQ_LOG_SIZE), eqn = FIRST_EQN;
    uint64_t page_bytes = (uint64_t)PRM_ADAPTER_PAGE_BYTES
                          << prm_get(box->in, PRM_EQ_LOG_PAGE_SIZE);
    uint64_t pages = round_up((uint64_t)PRM_EQE_BYTES << log_size, page_bytes) / page_bytes;
    struct eq *eq;

    while (eqn <= LAST_EQN && eq_find(box->device, eqn))
        eqn++;
    if (eqn > LAST_EQN)
        return PRM_STATUS_EXCEEDS_LIMIT;
    if (log_size > LOG_MAX_ENTRIES ||
        prm_get(box->in, PRM_EQ_VECTOR) >= box->device->attr[ATTR_NUM_COMP_VECTORS])
        return PRM_STATUS_BAD_PARAMETER;
    if (box->in_size < PRM_CREATE_EQ_IN_BYTES + pages * sizeof(uint64_t))
        return PRM_STATUS_BAD_INPUT_LENGTH;
    eq = mailbox_create(box, &eq_type, 1);
    eq->eqn = eqn;
    eq->vector = prm_get(box->in, PRM_EQ_VECTOR);
    eq->size = BIT(log_size);
    eq->page_bytes = page_bytes;
    eq->command = g_memdup2(box->in, box->in_size);
    prm_set(box->out, PRM_GENERAL_ID, eqn);
    return mailbox_use(box, &uar_type, prm_get(box->in, PRM_EQ_UAR)) ? PRM_STATUS_OK
                                                                     : PRM_STATUS_BAD_RESOURCE;
}

static enum prm_status destroy_eq(struct mailbox *box)
{
    struct object *eq = eq_find(box->device, prm_get(box->in, PRM_EQ_NUMBER));

    if (!eq || object_is_busy(eq))
        return eq ? PRM_STATUS_RESOURCE_BUSY : PRM_STATUS_BAD_RESOURCE;
    object_destroy(eq);
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"create_eq", PRM_OP_CREATE_EQ, 0, ROUTE_CREATE, create_eq, .type = &eq_type},
    {"destroy_eq", PRM_OP_DESTROY_EQ, .run = destroy_eq},
    {0},
};

RD_MODULE(eq, .driver_commands = commands);
