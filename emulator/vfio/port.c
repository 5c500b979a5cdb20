/* SPDX-License-Identifier: MIT */
/* The queries by which a driver learns of the adapter and its port. */

#include "common/prm/port.h"

#include "emulator/vfio/vfio.h"

enum {
    MODIFY_SELECTS_ROCE = PRM_FIELD(0x07e, 1),
    MODIFY_ROCE_ENABLED = PRM_FIELD(0x81f, 1),
    SM_LID = 1,
};

static enum prm_status query_adapter(struct mailbox *box)
{
    prm_set(box->out, PRM_ADAPTER_VENDOR_ID, VENDOR_ID);
    return PRM_STATUS_OK;
}

static enum prm_status query_vport_state(struct mailbox *box)
{
    prm_set(box->out, PRM_VPORT_IS_UP, device_is_active(box->device));
    return PRM_STATUS_OK;
}

static void put_guids(struct mailbox *box)
{
    prm_set(box->out, PRM_VPORT_NODE_GUID, box->device->attr[ATTR_NODE_GUID]);
    prm_set(box->out, PRM_VPORT_SYSTEM_GUID, box->device->attr[ATTR_NODE_GUID]);
}

static enum prm_status query_nic_vport(struct mailbox *box)
{
    put_guids(box);
    prm_set(box->out, PRM_NIC_VPORT_ROCE_ENABLED, function_of(box)->has_roce);
    prm_set(box->out, PRM_NIC_VPORT_FRAME_BYTES,
            box->device->attr[ATTR_ACTIVE_MTU] + PRM_ROCE_FRAME_OVERHEAD);
    return PRM_STATUS_OK;
}

static enum prm_status modify_nic_vport(struct mailbox *box)
{
    if (prm_get(box->in, MODIFY_SELECTS_ROCE))
        function_of(box)->has_roce = prm_get(box->in, MODIFY_ROCE_ENABLED);
    return PRM_STATUS_OK;
}

static enum prm_status query_hca_vport(struct mailbox *box)
{
    bool is_up = device_is_active(box->device);

    if (box->device->attr[ATTR_ETHERNET])
        return PRM_STATUS_BAD_OPCODE;
    put_guids(box);
    prm_set(box->out, PRM_HCA_VPORT_STATE, is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
    prm_set(box->out, PRM_HCA_VPORT_PHYSICAL_STATE,
            is_up ? PRM_PHYSICAL_LINK_UP : PRM_PHYSICAL_POLLING);
    prm_set(box->out, PRM_HCA_VPORT_LID, box->device->attr[ATTR_LID]);
    prm_set(box->out, PRM_HCA_VPORT_SM_LID, SM_LID);
    return PRM_STATUS_OK;
}

static void put_speed(struct mailbox *box)
{
    const uint64_t *attr = box->device->attr;

    for (unsigned bit = 0; bit < PRM_LINK_MODE_BITS; bit++) {
        struct prm_link link = prm_ethernet_link(bit);

        if (attr[ATTR_ETHERNET] && link.speed && link.speed == attr[ATTR_ACTIVE_SPEED] &&
            link.width == attr[ATTR_ACTIVE_WIDTH])
            prm_set(box->out, PRM_PORT_ETHERNET_MODE, BIT(bit));
        if (!attr[ATTR_ETHERNET] && prm_ib_width(bit) == attr[ATTR_ACTIVE_WIDTH])
            prm_set(box->out, PRM_PORT_IB_WIDTH, BIT(bit));
    }
    if (!attr[ATTR_ETHERNET])
        prm_set(box->out, PRM_PORT_IB_SPEED, attr[ATTR_ACTIVE_SPEED]);
}

static enum prm_status access_register(struct mailbox *box)
{
    const uint64_t *attr = box->device->attr;
    unsigned id = prm_get(box->in, PRM_REGISTER_ID);
    unsigned overhead = attr[ATTR_ETHERNET] ? PRM_ROCE_FRAME_OVERHEAD : 0;
    bool is_our_port = prm_get(box->in, PRM_REGISTER_PORT) == PORT_NUMBER;

    if (prm_get(box->in, PRM_IN_OP_MOD) != PRM_REGISTER_READ)
        return id == PRM_REGISTER_HOST_ENDIANNESS ? PRM_STATUS_OK : PRM_STATUS_BAD_PARAMETER;
    if (id == PRM_REGISTER_GENERAL_INFO) {
        prm_set(box->out, PRM_INFO_FIRMWARE_MAJOR, box->device->firmware.major);
        prm_set(box->out, PRM_INFO_FIRMWARE_MINOR, box->device->firmware.minor);
        prm_set(box->out, PRM_INFO_FIRMWARE_BUILD, box->device->firmware.build);
    } else if (id == PRM_REGISTER_PORT_MTU && is_our_port) {
        prm_set(box->out, PRM_PORT_MAX_MTU, attr[ATTR_MAX_MTU] + overhead);
        prm_set(box->out, PRM_PORT_ACTIVE_MTU, attr[ATTR_ACTIVE_MTU] + overhead);
    } else if (id == PRM_REGISTER_PORT_SPEED && is_our_port) {
        put_speed(box);
    } else {
        return PRM_STATUS_BAD_PARAMETER;
    }
    return PRM_STATUS_OK;
}

static const struct firmware_command commands[] = {
    {"query_adapter", PRM_OP_QUERY_ADAPTER, .run = query_adapter},
    {"query_vport_state", PRM_OP_QUERY_VPORT_STATE, .run = query_vport_state},
    {"query_nic_vport_context", PRM_OP_QUERY_NIC_VPORT_CONTEXT, .run = query_nic_vport},
    {"modify_nic_vport_context", PRM_OP_MODIFY_NIC_VPORT_CONTEXT, .run = modify_nic_vport},
    {"query_hca_vport_context", PRM_OP_QUERY_HCA_VPORT_CONTEXT, .run = query_hca_vport},
    {"access_register", PRM_OP_ACCESS_REGISTER, .run = access_register, .before_init = true},
    {0},
};

RD_MODULE(port, .driver_commands = commands);
