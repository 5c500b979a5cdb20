/* SPDX-License-Identifier: MIT */
/* Destroy commands. Only a VFIO driver sends them; with DevX the kernel does. */

#include "common/prm/counter.h"
#include "common/prm/cq.h"
#include "common/prm/dct.h"
#include "common/prm/domain.h"
#include "common/prm/memory.h"
#include "common/prm/mkey.h"
#include "common/prm/qp.h"
#include "common/prm/steering.h"
#include "emulator/verbs/mkey.h"
#include "emulator/vfio/vfio.h"

static const struct destruction {
    uint16_t opcode, created_by;
    prm_field number;
} destructions[] = {
    {PRM_OP_DESTROY_MKEY, PRM_OP_CREATE_MKEY, PRM_IN_NUMBER},
    {0x401, PRM_OP_CREATE_CQ, PRM_IN_NUMBER},
    {0x501, PRM_OP_CREATE_QP, PRM_IN_NUMBER},
    {0x601, PRM_OP_CREATE_PSV, PRM_IN_NUMBER},
    {0x711, PRM_OP_CREATE_DCT, PRM_IN_NUMBER},
    {0x801, PRM_OP_ALLOC_PD, PRM_IN_NUMBER},
    {PRM_OP_DEALLOC_UAR, PRM_OP_ALLOC_UAR, PRM_IN_NUMBER},
    {0x817, PRM_OP_ALLOC_TRANSPORT_DOMAIN, PRM_IN_NUMBER},
    {0x902, PRM_OP_CREATE_TIR, PRM_IN_NUMBER},
    {0x931, PRM_OP_CREATE_FLOW_TABLE, PRM_FIELD(0xa8, 24)},
    {0x934, PRM_OP_CREATE_FLOW_GROUP, PRM_FIELD(0xc0, 32)},
    {0x93a, PRM_OP_ALLOC_FLOW_COUNTER, PRM_GENERAL_ID},
    {0x93e, PRM_OP_ALLOC_PACKET_REFORMAT, PRM_GENERAL_ID},
    {PRM_OP_DESTROY_GENERAL_OBJECT, PRM_OP_CREATE_GENERAL_OBJECT, PRM_GENERAL_ID},
    {PRM_OP_DESTROY_UMEM, PRM_OP_CREATE_UMEM, PRM_IN_NUMBER},
};

static const struct destruction *find_destruction(const uint8_t *in)
{
    for (size_t i = 0; i < G_N_ELEMENTS(destructions); i++)
        if (destructions[i].opcode == prm_get(in, PRM_IN_OPCODE))
            return &destructions[i];
    return NULL;
}

const struct object_type *destroyed_type(const struct mailbox *box)
{
    const struct destruction *how = find_destruction(box->in);
    const struct firmware_command *creation = how ? module_driver_command(how->created_by) : NULL;

    if (how && !creation)
        creation = module_command(how->created_by, how->opcode == PRM_OP_DESTROY_GENERAL_OBJECT
                                                       ? prm_get(box->in, PRM_GENERAL_TYPE)
                                                       : 0);
    return creation ? creation->type : NULL;
}

enum prm_status destroy_object(struct mailbox *box, const struct object_type *type)
{
    uint64_t number = prm_get(box->in, find_destruction(box->in)->number);
    /* One command destroys every sort of memory key. */
    struct object *object = type == &direct_mkey_type
                                ? object_in_space(box->device, MKEY_SPACE, number)
                                : object_by_number(box->device, type, number);

    if (!object || object->number != number)
        return PRM_STATUS_BAD_RESOURCE;
    if (object_is_busy(object))
        return PRM_STATUS_RESOURCE_BUSY;
    object_destroy(object);
    return PRM_STATUS_OK;
}
