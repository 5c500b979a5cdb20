/* SPDX-License-Identifier: MIT */
/* Operations on device memory, which the device performs on a load or store at their address. */
#include "daemon/mlx5/barrier.h"
#include "daemon/mlx5/memory/dm.h"
#include "daemon/mlx5/support.h"

#include <string.h>

#define OPERATION(X) \
    RD_DM_PLACE(X) \
    X(U8, op, "The device's number for it, such as 0 to increment and 1 to test and set", \
      .required = true, .max = RD_DM_OPERATIONS - 1)

#define LOADING(X) \
    OPERATION(X) \
    X(U8, length, "How many bytes: 1, 2, 4 or 8", .initial = 1)
RD_PARAMS(loading, LOADING);

#define STORING(X) \
    OPERATION(X) \
    X(BYTES, data, "The operand: 1, 2, 4 or 8 bytes", .required = true)
RD_PARAMS(storing, STORING);

/* Each access is an operation, so it must be one instruction, which memcpy() does not promise. */
union operand {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
};

/* The page is write-combining, so only the barriers keep operations apart and in order. */
static void move(volatile void *to, const volatile void *from, size_t length)
{
    RD_MMIO_FLUSH();
    if (length == sizeof(uint8_t))
        *(volatile uint8_t *)to = *(const volatile uint8_t *)from;
    else if (length == sizeof(uint16_t))
        *(volatile uint16_t *)to = *(const volatile uint16_t *)from;
    else if (length == sizeof(uint32_t))
        *(volatile uint32_t *)to = *(const volatile uint32_t *)from;
    else
        *(volatile uint64_t *)to = *(const volatile uint64_t *)from;
    RD_MMIO_FLUSH();
    RD_DMA_READ_BARRIER();
}

static int check_operand(struct rd_call *call, uint64_t offset, size_t length, const char *field)
{
    int r = rd_need(call, &rd_mlx5_firmware, "device memory operations");

    if (r < 0)
        return r;
    if (length == 0 || length > sizeof(union operand) || (length & (length - 1)))
        return rd_fail_param(call->error, field, "An operation takes 1, 2, 4 or 8 bytes.");
    return rd_dm_check_range(call, offset, length, field, length);
}

static int check_load(struct rd_call *call)
{
    const struct loading *p = RD_PARAMS_OF(call, loading);

    return check_operand(call, p->offset, p->length, "length");
}

static int check_store(struct rd_call *call)
{
    const struct storing *p = RD_PARAMS_OF(call, storing);

    return check_operand(call, p->offset, p->data.length, "data");
}

/* NULL, with errno set, if it cannot be mapped. */
static uint8_t *address_of(struct rd_call *call, uint8_t op)
{
    struct rd_dm *dm = RD_EXTRA_OF(call->object, rd_dm);

    if (!dm->operations[op])
        dm->operations[op] = mlx5dv_dm_map_op_addr(RD_HW_OF(call->object, ibv_dm), op);
    return dm->operations[op];
}

static int explain(struct rd_call *call, uint8_t op)
{
    int r = rd_errno();
    g_autofree char *feature = g_strdup_printf("device memory operation %u", op);

    return rd_name_feature(call, r, feature);
}

static int load(struct rd_call *call)
{
    const struct loading *p = RD_PARAMS_OF(call, loading);
    const uint8_t *address = address_of(call, p->op);
    union operand operand;

    if (!address)
        return explain(call, p->op);
    move(&operand, address + p->offset, p->length);
    RD_RESULT_OF(call, dm_bytes)->data =
        (struct rd_bytes){g_memdup2(&operand, p->length), p->length};
    return 0;
}

static int store(struct rd_call *call)
{
    const struct storing *p = RD_PARAMS_OF(call, storing);
    uint8_t *address = address_of(call, p->op);
    union operand operand;

    if (!address)
        return explain(call, p->op);
    memcpy(&operand, p->data.data, p->data.length);
    move(address + p->offset, &operand, p->data.length);
    RD_RESULT_OF(call, dm_written)->length = p->data.length;
    return 0;
}

/* A load can change the memory too. */
static const struct rd_method methods[] = {
    {"dm.op_read", "Load from the address of an operation on device memory", loading_record,
     dm_bytes_record, .effect = RD_CHANGES_TARGET, .check = check_load, .run = load},
    {"dm.op_write", "Store to the address of an operation on device memory", storing_record,
     dm_written_record, .effect = RD_CHANGES_TARGET, .check = check_store, .run = store},
    {0},
};

RD_MODULE(dm_op, .methods = methods);
