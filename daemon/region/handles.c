/* SPDX-License-Identifier: MIT */
/* Listing and destroying uverbs objects by handle. */
#include "daemon/region/handles.h"

#include "common/uverbs.h"
#include "daemon/base/thread.h"
#include "protocol/error.h"

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

/* An attribute's length has 16 bits. */
#define MAX_LISTED (UINT16_MAX / sizeof(uint32_t))

/* How one type of object is destroyed. Some need a buffer for the count of their events. */
struct destructor {
    uint16_t type, method, handle_attribute;
    uint16_t response_attribute, response_length;
};

#define VERBS(type, method, handle) \
    { \
        UVERBS_OBJECT_##type, UVERBS_METHOD_##method, UVERBS_ATTR_##handle##_HANDLE, 0, 0 \
    }
#define QUEUE(type, counters) \
    { \
        UVERBS_OBJECT_##type, UVERBS_METHOD_##type##_DESTROY, UVERBS_ATTR_DESTROY_##type##_HANDLE, \
            UVERBS_ATTR_DESTROY_##type##_RESP, (counters) * sizeof(uint32_t) \
    }
#define MLX5(type, method, handle) \
    { \
        MLX5_IB_OBJECT_##type, MLX5_IB_METHOD_##method, MLX5_IB_ATTR_##handle##_HANDLE, 0, 0 \
    }

/* Users come before what they use, as far as types can tell. */
static const struct destructor destructors[] = {
    VERBS(FLOW, FLOW_DESTROY, DESTROY_FLOW),
    VERBS(MW, MW_DESTROY, DESTROY_MW),
    QUEUE(QP, 1),
    VERBS(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY, DESTROY_RWQ_IND_TBL),
    QUEUE(WQ, 1),
    VERBS(AH, AH_DESTROY, DESTROY_AH),
    QUEUE(SRQ, 1),
    VERBS(XRCD, XRCD_DESTROY, DESTROY_XRCD),
    MLX5(FLOW_MATCHER, FLOW_MATCHER_DESTROY, FLOW_MATCHER_DESTROY),
    MLX5(STEERING_ANCHOR, STEERING_ANCHOR_DESTROY, STEERING_ANCHOR_DESTROY),
    VERBS(FLOW_ACTION, FLOW_ACTION_DESTROY, DESTROY_FLOW_ACTION),
    VERBS(COUNTERS, COUNTERS_DESTROY, DESTROY_COUNTERS),
    MLX5(DEVX_OBJ, DEVX_OBJ_DESTROY, DEVX_OBJ_DESTROY),
    QUEUE(CQ, 2),
    MLX5(DEVX_UMEM, DEVX_UMEM_DEREG, DEVX_UMEM_DEREG),
    VERBS(MR, MR_DESTROY, DESTROY_MR),
    VERBS(DM, DM_FREE, FREE_DM),
    {RD_OBJECT_DMAH, .method = 1},
    {RD_OBJECT_COMP_CNTR, .method = 1},
    VERBS(PD, PD_DESTROY, DESTROY_PD),
    MLX5(VAR, VAR_OBJ_DESTROY, VAR_OBJ_DESTROY),
    MLX5(PP, PP_OBJ_DESTROY, PP_OBJ_DESTROY),
    MLX5(UAR, UAR_OBJ_DESTROY, UAR_OBJ_DESTROY),
};

struct ib_uverbs_attr rd_attribute(uint16_t id, uint16_t length, uint64_t data)
{
    return (struct ib_uverbs_attr){
        .attr_id = id, .len = length, .flags = UVERBS_ATTR_F_MANDATORY, .data = data};
}

static int invoke_in(struct rd_ioctl *command, int context_fd, uint16_t type, uint16_t method,
                     const struct ib_uverbs_attr *attributes, uint16_t count)
{
    const struct ib_uverbs_ioctl_hdr header = {
        .length = sizeof(command->header) + count * sizeof(*attributes),
        .object_id = type,
        .method_id = method,
        .num_attrs = count,
        .driver_id = RDMA_DRIVER_MLX5,
    };

    memcpy(command->header, &header, sizeof(header));
    memcpy(command->attributes, attributes, count * sizeof(*attributes));
    return ioctl(context_fd, RDMA_VERBS_IOCTL, command) == 0 ? 0 : rd_errno();
}

static int invoke(int context_fd, uint16_t type, uint16_t method,
                  const struct ib_uverbs_attr *attributes, uint16_t count)
{
    struct rd_ioctl command;

    return invoke_in(&command, context_fd, type, method, attributes, count);
}

int rd_handle_create(int context_fd, uint16_t method, const struct ib_uverbs_attr *attributes,
                     uint16_t count, struct rd_handle *handle)
{
    struct rd_ioctl command;
    int r = invoke_in(&command, context_fd, handle->type, method, attributes, count);

    handle->number = command.attributes[0].data;
    return r;
}

/* The DevX methods on objects number their attributes alike: handle, input, output. */
static int exchange(struct rd_ioctl *command, int context_fd, uint16_t method, uint32_t number,
                    const struct rd_bytes *in, const struct rd_bytes *out)
{
    const struct ib_uverbs_attr attributes[] = {
        rd_attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, 0, number),
        rd_attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, in->length, (uintptr_t)in->data),
        rd_attribute(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, out->length, (uintptr_t)out->data),
    };

    return invoke_in(command, context_fd, MLX5_IB_OBJECT_DEVX_OBJ, method, attributes,
                     G_N_ELEMENTS(attributes));
}

int rd_handle_create_devx(int context_fd, const struct rd_bytes *in, struct rd_devx_birth *birth)
{
    return exchange(&birth->command, context_fd, MLX5_IB_METHOD_DEVX_OBJ_CREATE, 0, in,
                    &(struct rd_bytes){birth->out, sizeof(birth->out)});
}

bool rd_devx_was_born(const struct rd_devx_birth *birth, struct rd_handle *handle)
{
    const struct ib_uverbs_attr *attributes = birth->command.attributes;

    *handle = (struct rd_handle){MLX5_IB_OBJECT_DEVX_OBJ, attributes[0].data};
    return attributes[2].flags & UVERBS_ATTR_F_VALID_OUTPUT &&
           prm_get(birth->out, PRM_OUT_STATUS) == PRM_STATUS_OK;
}

int rd_handle_command(int context_fd, uint16_t method, uint32_t number, const struct rd_bytes *in,
                      const struct rd_bytes *out)
{
    struct rd_ioctl command;

    return exchange(&command, context_fd, method, number, in, out);
}

GArray *rd_handles_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct rd_handle));
}

/* handles->len if it is not there. */
static guint find(const GArray *handles, struct rd_handle handle, guint from)
{
    for (; from < handles->len; from++) {
        const struct rd_handle *other = &g_array_index(handles, struct rd_handle, from);

        if (other->type == handle.type && other->number == handle.number)
            break;
    }
    return from;
}

bool rd_handles_contain(const GArray *handles, struct rd_handle handle)
{
    return find(handles, handle, 0) < handles->len;
}

void rd_handles_remove(GArray *handles, struct rd_handle handle)
{
    for (guint i = 0; (i = find(handles, handle, i)) < handles->len;)
        g_array_remove_index_fast(handles, i);
}

int rd_handles_list(int context_fd, uint16_t type, GArray *handles)
{
    rd_assert_on_worker();
    g_autofree uint32_t *numbers = g_new0(uint32_t, MAX_LISTED);
    uint32_t count = 0;
    const struct ib_uverbs_attr attributes[] = {
        rd_attribute(UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), type),
        rd_attribute(UVERBS_ATTR_INFO_TOTAL_HANDLES, sizeof(count), (uintptr_t)&count),
        rd_attribute(UVERBS_ATTR_INFO_HANDLES_LIST, MAX_LISTED * sizeof(*numbers),
                     (uintptr_t)numbers),
    };
    int r = invoke(context_fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES, attributes,
                   G_N_ELEMENTS(attributes));

    for (uint32_t i = 0; r == 0 && i < MIN(count, MAX_LISTED); i++)
        g_array_append_val(handles, ((struct rd_handle){type, numbers[i]}));
    return r == -EINVAL || r == -ENOENT ? 0 : r;
}

int rd_handle_destroy(int context_fd, struct rd_handle handle)
{
    rd_assert_on_worker();
    for (size_t i = 0; i < G_N_ELEMENTS(destructors); i++) {
        const struct destructor *how = &destructors[i];
        uint64_t response = 0;
        const struct ib_uverbs_attr attributes[] = {
            rd_attribute(how->handle_attribute, 0, handle.number),
            rd_attribute(how->response_attribute, how->response_length, (uintptr_t)&response),
        };

        if (how->type == handle.type)
            return invoke(context_fd, how->type, how->method, attributes,
                          how->response_length ? 2 : 1);
    }
    return -EINVAL;
}

bool rd_handles_list_all(int context_fd, GArray *handles)
{
    bool is_complete = true;

    for (size_t i = 0; i < G_N_ELEMENTS(destructors); i++) {
        guint before = handles->len;

        if (rd_handles_list(context_fd, destructors[i].type, handles) < 0 ||
            handles->len - before == MAX_LISTED)
            is_complete = false;
    }
    return is_complete;
}

/* Tries each handle once, last first if `backwards`, and leaves the failures in the array. */
static void destroy_once(int context_fd, GArray *handles, bool backwards)
{
    g_autoptr(GArray) tried = g_array_copy(handles);

    g_array_set_size(handles, 0);
    for (guint i = 0; i < tried->len; i++) {
        struct rd_handle handle =
            g_array_index(tried, struct rd_handle, backwards ? tried->len - 1 - i : i);

        if (rd_handle_destroy(context_fd, handle) < 0)
            g_array_append_val(handles, handle);
    }
}

/* DevX objects use each other in any order. Reversing each pass undoes a chain either way. */
void rd_handles_destroy(int context_fd, GArray *handles)
{
    guint before = G_MAXUINT;

    for (bool backwards = false; handles->len < before; backwards = true) {
        before = handles->len;
        destroy_once(context_fd, handles, backwards);
    }
}

/* Sends a command of the older write() interface. `in` must be longer than a pointer. */
static int invoke_write(int context_fd, uint32_t command, const void *in, uint16_t in_length,
                        void *out, uint16_t out_length)
{
    struct ib_uverbs_attr attributes[] = {
        rd_attribute(UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), command),
        rd_attribute(UVERBS_ATTR_CORE_IN, in_length, (uintptr_t)in),
        rd_attribute(UVERBS_ATTR_CORE_OUT, out_length, (uintptr_t)out),
    };

    return invoke(context_fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, attributes,
                  out ? 3 : 2);
}

int rd_handle_stop_qp(int context_fd, uint32_t number)
{
    const struct ib_uverbs_modify_qp request = {
        .qp_handle = number, .attr_mask = IBV_QP_STATE, .qp_state = IBV_QPS_ERR};

    return invoke_write(context_fd, IB_USER_VERBS_CMD_MODIFY_QP, &request, sizeof(request), NULL,
                        0);
}

int rd_handle_query_qp(int context_fd, uint32_t number, struct ib_uverbs_query_qp_resp *response)
{
    struct ib_uverbs_query_qp request = {.qp_handle = number,
                                         .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN};

    for (int tries = 0;; tries++) {
        int r = invoke_write(context_fd, IB_USER_VERBS_CMD_QUERY_QP, &request, sizeof(request),
                             response, sizeof(*response));

        if (r != -EINVAL || tries > 0)
            return r;
        /* A DC target has no peer, and refuses to be asked for one. */
        request.attr_mask = IBV_QP_STATE;
    }
}

static int allocate_window(int context_fd, uint32_t pd, struct rd_handle *window)
{
    const struct ib_uverbs_alloc_mw request = {.pd_handle = pd, .mw_type = IBV_MW_TYPE_1};
    struct ib_uverbs_alloc_mw_resp response = {0};
    int r = invoke_write(context_fd, IB_USER_VERBS_CMD_ALLOC_MW, &request, sizeof(request),
                         &response, sizeof(response));

    *window = (struct rd_handle){UVERBS_OBJECT_MW, response.mw_handle};
    return r;
}

static int compare_handles(const void *a, const void *b)
{
    uint32_t first = ((const struct rd_handle *)a)->number;
    uint32_t second = ((const struct rd_handle *)b)->number;

    return (first > second) - (first < second);
}

/* The kernel gives out the lowest free handle, so lower gaps are filled temporarily. */
void rd_handles_replace_windows(int context_fd, uint32_t pd)
{
    g_autoptr(GArray) windows = rd_handles_new();
    g_autoptr(GArray) fillers = rd_handles_new();

    rd_handles_list(context_fd, UVERBS_OBJECT_MW, windows);
    g_array_sort(windows, compare_handles);
    for (guint i = 0; i < windows->len; i++) {
        struct rd_handle old = g_array_index(windows, struct rd_handle, i), made;

        if (rd_handle_destroy(context_fd, old) < 0)
            continue;
        while (allocate_window(context_fd, pd, &made) == 0 && made.number != old.number) {
            if (made.number > old.number) {
                rd_handle_destroy(context_fd, made);
                break;
            }
            g_array_append_val(fillers, made);
        }
    }
    rd_handles_destroy(context_fd, fillers);
}
