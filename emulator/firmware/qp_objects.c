/* SPDX-License-Identifier: MIT */
/* General objects that go with QPs: reserved numbers, and the mapping of an address to a QP. */

#include "common/prm/qp.h"
#include "emulator/firmware/firmware.h"
#include "emulator/verbs/qp.h"

enum {
    LOG_RESERVED_QPNS = 2,
};

struct av_mapping {
    struct object object;
    uint32_t qpn; /* by number: the mapping is a hint, and does not keep the QP */
    uint8_t sgid_index;
    uint8_t dgid[16];
};

static void dump_reserved(const struct object *object, json_object *to)
{
    dump_number(to, "first_qpn", object->number);
    dump_number(to, "count", object->span);
}

static const struct object_type reserved_type = {
    .name = "reserved_qpn",
    .size = sizeof(struct object),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .space = "qp",
    .destroy_command = "destroy_reserved_qpn",
    .dump = dump_reserved,
};

static enum prm_status create_reserved(struct mailbox *box)
{
    if (prm_get(box->in, PRM_GENERAL_LOG_RANGE) != LOG_RESERVED_QPNS)
        return PRM_STATUS_BAD_PARAMETER;
    mailbox_create(box, &reserved_type, BIT(LOG_RESERVED_QPNS));
    return PRM_STATUS_OK;
}

static void dump_mapping(const struct object *object, json_object *to)
{
    const struct av_mapping *mapping = (const struct av_mapping *)object;

    dump_number(to, "qp_num", mapping->qpn);
    dump_number(to, "sgid_index", mapping->sgid_index);
    dump_gid(to, "dgid", mapping->dgid);
}

static const struct object_type mapping_type = {
    .name = "av_qp_mapping",
    .size = sizeof(struct av_mapping),
    .uverbs_id = MLX5_IB_OBJECT_DEVX_OBJ,
    .destroy_command = "destroy_av_qp_mapping",
    .dump = dump_mapping,
};

static enum prm_status create_mapping(struct mailbox *box)
{
    struct av_mapping *mapping = mailbox_create(box, &mapping_type, 1);

    mapping->qpn = prm_get(box->in, PRM_AV_MAPPING_QPN);
    mapping->sgid_index = prm_get(box->in, PRM_AV_MAPPING_SGID_INDEX);
    memcpy(mapping->dgid, box->in + prm_byte(PRM_AV_MAPPING_DGID), sizeof(mapping->dgid));
    return object_by_number(box->device, &qp_type, mapping->qpn) ? PRM_STATUS_OK
                                                                 : PRM_STATUS_BAD_RESOURCE;
}

static const struct firmware_command commands[] = {
    {"create_reserved_qpn", PRM_OP_CREATE_GENERAL_OBJECT, PRM_OBJECT_RESERVED_QPN, ROUTE_CREATE,
     create_reserved, &reserved_type, .needs = ATTR_RESERVED_QPN},
    {"create_av_qp_mapping", PRM_OP_CREATE_GENERAL_OBJECT, PRM_OBJECT_AV_QP_MAPPING, ROUTE_CREATE,
     create_mapping, &mapping_type, PRM_AV_MAPPING_IN_BYTES, .needs = ATTR_AH_TO_QP},
    {0},
};

static const struct capability capabilities[] = {
    {PRM_PAGE_GENERAL, PRM_CAP_GENERAL_OBJECT(PRM_OBJECT_RESERVED_QPN), ATTR_RESERVED_QPN, 1},
    {PRM_PAGE_GENERAL_2, PRM_CAP2_LOG_RESERVED_QPN_GRANULARITY, ATTR_RESERVED_QPN,
     LOG_RESERVED_QPNS},
    {PRM_PAGE_GENERAL, PRM_CAP_GENERAL_OBJECT(PRM_OBJECT_AV_QP_MAPPING), ATTR_AH_TO_QP, 1},
    {0},
};

RD_MODULE(qp_objects, .commands = commands, .capabilities = capabilities);
