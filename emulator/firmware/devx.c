/* SPDX-License-Identifier: MIT */
/* The DevX methods: the kernel's checks on a raw command, and then the firmware's. */

#include "emulator/firmware/devx_channel.h"
#include "emulator/firmware/trace.h"

enum {
    /* All DevX methods number their attributes alike; a general command lacks the handle. */
    ATTR_HANDLE = MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
};

static enum firmware_route route_of(const struct call *call)
{
    if (call->method->object == MLX5_IB_OBJECT_DEVX)
        return ROUTE_GENERAL;
    if (call->method->id == MLX5_IB_METHOD_DEVX_OBJ_CREATE)
        return ROUTE_CREATE;
    return call->method->id == MLX5_IB_METHOD_DEVX_OBJ_MODIFY ? ROUTE_MODIFY : ROUTE_QUERY;
}

static uint16_t input_attr(const struct call *call)
{
    return ATTR_HANDLE + (route_of(call) != ROUTE_GENERAL);
}

static uint16_t output_attr(const struct call *call)
{
    return input_attr(call) + 1;
}

static bool is_general_object(uint16_t opcode)
{
    return opcode >= PRM_OP_CREATE_GENERAL_OBJECT && opcode <= PRM_OP_DESTROY_GENERAL_OBJECT;
}

const struct firmware_command *firmware_find_command(const uint8_t *in)
{
    uint16_t opcode = prm_get(in, PRM_IN_OPCODE);

    return module_command(opcode, is_general_object(opcode) ? prm_get(in, PRM_GENERAL_TYPE) : 0);
}

static const char *identify(struct call *call)
{
    const struct firmware_command *command;
    uint8_t header[PRM_HEADER_BYTES];

    CALL_READ(call, input_attr(call), header);
    command = firmware_find_command(header);
    return command ? command->name : NULL;
}

static int report_status(struct call *call, uint8_t status, uint32_t syndrome)
{
    uint8_t header[PRM_HEADER_BYTES] = {0};

    prm_set(header, PRM_OUT_STATUS, status);
    prm_set(header, PRM_OUT_SYNDROME, syndrome);
    CALL_WRITE(call, output_attr(call), header);
    return -EREMOTEIO;
}

void *mailbox_create(struct mailbox *box, const struct object_type *type, uint32_t span)
{
    box->object = object_new(box->context, type, box->process, span);
    if (!box->object)
        return NULL;
    box->object->is_raw = type->uverbs_id != MLX5_IB_OBJECT_DEVX_OBJ;
    prm_set(box->out, PRM_GENERAL_ID, box->object->number);
    return box->object;
}

void *mailbox_find(const struct mailbox *box, const struct object_type *type, uint64_t number)
{
    struct object *object = object_by_number(box->device, type, number);

    return object && object->context == box->context ? object : NULL;
}

void *mailbox_use(const struct mailbox *box, const struct object_type *type, uint64_t number)
{
    return object_use(box->object, mailbox_find(box, type, number));
}

static uint64_t target_number(const struct firmware_command *command, const uint8_t *in)
{
    prm_field usual = is_general_object(command->opcode) ? PRM_GENERAL_ID : PRM_IN_NUMBER;

    return prm_get(in, command->number ? command->number : usual);
}

/* A command may touch only the object whose handle comes with it. */
static int find_target(struct call *call, const struct firmware_command *command,
                       struct mailbox *box)
{
    uint64_t number = target_number(command, box->in);

    if (command->route != ROUTE_MODIFY && command->route != ROUTE_QUERY)
        return 0;
    box->object = call_object(call, ATTR_HANDLE, NULL);
    if (!box->object)
        return -ENOENT;
    return box->object->type == command->type && number - box->object->number < box->object->span
               ? 0
               : -EINVAL;
}

static enum prm_status execute(const struct firmware_command *command, struct mailbox *box)
{
    trace_command(command, box);
    if (!command || !box->device->attr[command->needs])
        return PRM_STATUS_BAD_OPCODE;
    if (box->in_size < command->in_size)
        return PRM_STATUS_BAD_INPUT_LENGTH;
    return box->out_size < command->out_size ? PRM_STATUS_BAD_OUTPUT_LENGTH : command->run(box);
}

enum prm_status firmware_run(const struct firmware_command *command, struct mailbox *box)
{
    enum prm_status status;

    if (command && (command->route == ROUTE_MODIFY || command->route == ROUTE_QUERY)) {
        box->object = mailbox_find(box, command->type, target_number(command, box->in));
        if (!box->object)
            return PRM_STATUS_BAD_RESOURCE;
    }
    status = execute(command, box);
    if (status && command && box->object && command->route == ROUTE_CREATE)
        object_destroy(box->object);
    return status;
}

void firmware_refuse(const struct mailbox *box, enum prm_status status)
{
    memset(box->out, 0, box->out_size);
    prm_set(box->out, PRM_OUT_STATUS, status);
    /* Real syndromes name a line of the firmware; these name the command. */
    prm_set(box->out, PRM_OUT_SYNDROME, prm_get(box->in, PRM_IN_OPCODE) << 8 | status);
}

/* Fills @out, which is padded. Returns -EREMOTEIO if that holds the firmware's refusal. */
static int check_and_execute(struct call *call, uint8_t *out, size_t out_size)
{
    g_autofree uint8_t *in = call_read_all(call, input_attr(call), MAILBOX_PADDING);
    struct mailbox box = {.context = call->context,
                          .device = call->device,
                          .process = call->process,
                          .in = in,
                          .out = out,
                          .in_size = call_length(call, input_attr(call)),
                          .out_size = out_size};
    const struct firmware_command *command = firmware_find_command(in);
    enum prm_status status;
    int error;

    if (box.in_size < PRM_HEADER_BYTES || out_size < PRM_HEADER_BYTES ||
        (command && command->route != route_of(call)) ||
        (!call->context->devx && !(command && command->without_devx)))
        return -EINVAL;
    error = command ? find_target(call, command, &box) : 0;
    if (error)
        return error;

    status = execute(command, &box);
    if (route_of(call) == ROUTE_CREATE && box.object) {
        call_adopt(call, box.object);
        call_return_handle(call, ATTR_HANDLE, box.object);
    }
    if (!status)
        return 0;
    firmware_refuse(&box, status);
    return -EREMOTEIO;
}

static int run_command(struct call *call)
{
    size_t out_size = call_length(call, output_attr(call));
    g_autofree uint8_t *out = g_malloc0(out_size + MAILBOX_PADDING);
    int error = check_and_execute(call, out, out_size);

    if (!error || error == -EREMOTEIO)
        call_write(call, output_attr(call), out, out_size);
    return error;
}

/* The firmware's refusal is a reply like any other. */
static int run_async_query(struct call *call)
{
    uint64_t out_size = call_number(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN);
    g_autofree uint8_t *out = NULL;
    struct devx_channel *channel;
    int error = devx_channel_for_reply(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD, &channel);

    if (error)
        return error;
    if (out_size > UINT16_MAX)
        return -EINVAL;
    out = g_malloc0(out_size + MAILBOX_PADDING);
    error = check_and_execute(call, out, out_size);
    if (error && error != -EREMOTEIO)
        return error;
    devx_channel_post(channel, call_number(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID), out,
                      out_size);
    return 0;
}

static const char *identify_destroy(struct call *call)
{
    const struct object *object = call_object_to_destroy(call);

    return object ? object->type->destroy_command : NULL;
}

#define CARRIES_COMMANDS \
    .run = run_command, .needs = ATTR_DEVX, .identify = identify, .report_status = report_status

static const struct method methods[] = {
    {"devx_general", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, CARRIES_COMMANDS},
    {"devx_create", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, CARRIES_COMMANDS},
    {"devx_modify", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, CARRIES_COMMANDS},
    {"devx_query", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, CARRIES_COMMANDS},
    {"devx_query_async", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY,
     .run = run_async_query, .needs = ATTR_DEVX, .identify = identify},
    {"devx_destroy", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, .run = call_destroy,
     .identify = identify_destroy},
    {0},
};

RD_MODULE(devx, .methods = methods);
