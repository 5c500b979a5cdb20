/* SPDX-License-Identifier: MIT */
/* The attributes of a VFIO device and its ports, from firmware queries. The rest stay 0. */
#include "daemon/vfio/vfio.h"

#include "common/prm/caps.h"
#include "common/prm/command.h"
#include "common/prm/function.h"
#include "common/prm/port.h"
#include "protocol/format.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#define GENERAL(field) PRM_AT(PRM_CAP_PAGE_BASE, PRM_CAP_##field)

/* One query at a time, each of which replaces the reply. */
struct inquiry {
    const struct rd_device *device;
    struct ibv_context *verbs;
    uint8_t in[PRM_HEADER_BYTES + PRM_GENERAL_INFO_BYTES];
    uint8_t out[PRM_CAP_OUT_BYTES];
};

/* Sends `in` with that opcode, and clears it for the next. */
static int ask(struct inquiry *inquiry, uint16_t opcode, size_t inlen, size_t outlen)
{
    prm_set(inquiry->in, PRM_IN_OPCODE, opcode);

    int r = rd_status(
        mlx5dv_devx_general_cmd(inquiry->verbs, inquiry->in, inlen, inquiry->out, outlen));

    memset(inquiry->in, 0, sizeof(inquiry->in));
    rd_vfio_after_call(inquiry->device, r);
    return r;
}

static int query(struct inquiry *inquiry, uint16_t opcode)
{
    return ask(inquiry, opcode, PRM_HEADER_BYTES, PRM_PORT_QUERY_OUT_BYTES);
}

static int query_capabilities(struct inquiry *inquiry)
{
    prm_set(inquiry->in, PRM_IN_OP_MOD, PRM_CAP_OP_MOD(PRM_PAGE_GENERAL));
    return ask(inquiry, PRM_OP_QUERY_HCA_CAP, PRM_HEADER_BYTES, PRM_CAP_OUT_BYTES);
}

/* Firmware may keep a register from a virtual function; then it reads as zeroes. */
static int read_register(struct inquiry *inquiry, enum prm_register id, size_t size, uint32_t port)
{
    prm_set(inquiry->in, PRM_IN_OP_MOD, PRM_REGISTER_READ);
    prm_set(inquiry->in, PRM_REGISTER_ID, id);
    prm_set(inquiry->in, PRM_REGISTER_PORT, port);

    int r = ask(inquiry, PRM_OP_ACCESS_REGISTER, PRM_HEADER_BYTES + size, PRM_HEADER_BYTES + size);

    if (r != -EREMOTEIO)
        return r;
    memset(inquiry->out, 0, sizeof(inquiry->out));
    return 0;
}

static int power_of_two(const uint8_t *out, prm_field logarithm)
{
    return 1 << MIN(prm_get(out, logarithm), 30);
}

static void take_limits(const uint8_t *out, struct ibv_device_attr_ex *extended)
{
    struct ibv_device_attr *attr = &extended->orig_attr;

    attr->max_mr_size = UINT64_MAX;
    attr->page_size_cap = ~(uint64_t)(PRM_ADAPTER_PAGE_BYTES - 1);
    attr->max_pd = power_of_two(out, GENERAL(LOG_MAX_PD));
    attr->max_mr = power_of_two(out, GENERAL(LOG_MAX_MKEY));
    attr->max_cq = power_of_two(out, GENERAL(LOG_MAX_CQ));
    attr->max_cqe = power_of_two(out, GENERAL(LOG_MAX_CQ_SIZE)) - 1;
    attr->max_qp = power_of_two(out, GENERAL(LOG_MAX_QP));
    attr->max_qp_wr = power_of_two(out, GENERAL(LOG_MAX_QP_SIZE));
    attr->max_srq = power_of_two(out, GENERAL(LOG_MAX_SRQ));
    attr->max_srq_wr = power_of_two(out, GENERAL(LOG_MAX_SRQ_SIZE)) - 1;
    attr->max_qp_rd_atom = power_of_two(out, GENERAL(LOG_MAX_READS_SERVED));
    attr->max_qp_init_rd_atom = power_of_two(out, GENERAL(LOG_MAX_READS_SENT));
    attr->atomic_cap = prm_get(out, GENERAL(ATOMIC)) ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
    extended->phys_port_cnt_ex = attr->phys_port_cnt = prm_get(out, GENERAL(NUM_PORTS));
    extended->hca_core_clock = prm_get(out, GENERAL(FREQUENCY_KHZ));
}

static int read_identity(struct inquiry *inquiry, bool is_ethernet, struct ibv_device_attr *attr)
{
    const uint8_t *out = inquiry->out;
    int r = query(inquiry,
                  is_ethernet ? PRM_OP_QUERY_NIC_VPORT_CONTEXT : PRM_OP_QUERY_HCA_VPORT_CONTEXT);

    attr->node_guid = htobe64(prm_get(out, PRM_VPORT_NODE_GUID));
    attr->sys_image_guid = htobe64(prm_get(out, PRM_VPORT_SYSTEM_GUID));
    if (r == 0)
        r = query(inquiry, PRM_OP_QUERY_ADAPTER);
    attr->vendor_id = prm_get(out, PRM_ADAPTER_VENDOR_ID);
    if (r == 0)
        r = read_register(inquiry, PRM_REGISTER_GENERAL_INFO, PRM_GENERAL_INFO_BYTES, 0);
    attr->hw_ver = prm_get(out, PRM_INFO_HARDWARE_REVISION);
    if (prm_get(out, PRM_INFO_FIRMWARE_MAJOR))
        g_snprintf(attr->fw_ver, sizeof(attr->fw_ver), "%u.%u.%04u",
                   (unsigned int)prm_get(out, PRM_INFO_FIRMWARE_MAJOR),
                   (unsigned int)prm_get(out, PRM_INFO_FIRMWARE_MINOR),
                   (unsigned int)prm_get(out, PRM_INFO_FIRMWARE_BUILD));
    return r;
}

int rd_vfio_read_info(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_device_info *info)
{
    struct inquiry inquiry = {.device = device, .verbs = verbs};
    g_autofree char *part = rd_device_text(device, "device");
    int r = query_capabilities(&inquiry);

    if (r < 0)
        return r;
    take_limits(inquiry.out, &info->attr);
    info->attr.orig_attr.vendor_part_id = part ? g_ascii_strtoull(part, NULL, 16) : 0;
    info->driver = g_strdup("vfio-pci");
    info->pci_address = g_strdup(device->name);
    info->node_type = IBV_NODE_CA;
    info->transport_type = IBV_TRANSPORT_IB;
    info->mlx5 = info->vfio = true;
    info->num_comp_vectors = verbs->num_comp_vectors;
    return read_identity(&inquiry, prm_get(inquiry.out, GENERAL(PORT_TYPE)), &info->attr.orig_attr);
}

/* The smallest if none fits. */
static enum ibv_mtu largest_mtu_in(uint64_t bytes, uint64_t overhead)
{
    enum ibv_mtu mtu = IBV_MTU_4096;

    while (mtu > IBV_MTU_256 && rd_mtu_bytes(mtu) + overhead > bytes)
        mtu--;
    return mtu;
}

static int read_speed(struct inquiry *inquiry, unsigned int protocol, struct rd_port *port)
{
    bool is_ethernet = protocol == PRM_PROTOCOL_ETHERNET;

    prm_set(inquiry->in, PRM_PORT_PROTOCOL, protocol);

    int r = read_register(inquiry, PRM_REGISTER_PORT_SPEED, PRM_PORT_SPEED_BYTES, port->port);
    int bit = g_bit_nth_lsf(
        prm_get(inquiry->out, is_ethernet ? PRM_PORT_ETHERNET_MODE : PRM_PORT_IB_WIDTH), -1);

    if (r < 0 || bit < 0)
        return r;

    struct prm_link link = is_ethernet ? prm_ethernet_link(bit)
                                       : (struct prm_link){prm_get(inquiry->out, PRM_PORT_IB_SPEED),
                                                           prm_ib_width(bit)};

    port->active_speed_ex = link.speed;
    port->attr.active_speed = MIN(link.speed, RD_SPEED_NDR);
    port->attr.active_width = link.width;
    return 0;
}

static int read_ethernet_port(struct inquiry *inquiry, struct rd_port *port)
{
    struct ibv_port_attr *attr = &port->attr;
    int r = query(inquiry, PRM_OP_QUERY_VPORT_STATE);
    bool is_up = prm_get(inquiry->out, PRM_VPORT_IS_UP);

    attr->link_layer = IBV_LINK_LAYER_ETHERNET;
    attr->state = is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    attr->phys_state = is_up ? PRM_PHYSICAL_LINK_UP : PRM_PHYSICAL_DISABLED;
    attr->max_mtu = IBV_MTU_4096;
    if (r == 0)
        r = query(inquiry, PRM_OP_QUERY_NIC_VPORT_CONTEXT);
    attr->active_mtu =
        largest_mtu_in(prm_get(inquiry->out, PRM_NIC_VPORT_FRAME_BYTES), PRM_ROCE_FRAME_OVERHEAD);
    return r < 0 ? r : read_speed(inquiry, PRM_PROTOCOL_ETHERNET, port);
}

static int read_infiniband_port(struct inquiry *inquiry, struct rd_port *port)
{
    struct ibv_port_attr *attr = &port->attr;
    const uint8_t *out = inquiry->out;
    int r = query(inquiry, PRM_OP_QUERY_HCA_VPORT_CONTEXT);

    attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
    attr->state = prm_get(out, PRM_HCA_VPORT_STATE);
    attr->phys_state = prm_get(out, PRM_HCA_VPORT_PHYSICAL_STATE);
    attr->lid = prm_get(out, PRM_HCA_VPORT_LID);
    attr->lmc = prm_get(out, PRM_HCA_VPORT_LMC);
    attr->sm_lid = prm_get(out, PRM_HCA_VPORT_SM_LID);
    attr->sm_sl = prm_get(out, PRM_HCA_VPORT_SM_SL);
    if (r == 0)
        r = read_register(inquiry, PRM_REGISTER_PORT_MTU, PRM_PORT_MTU_BYTES, port->port);
    attr->max_mtu = largest_mtu_in(prm_get(out, PRM_PORT_MAX_MTU), 0);
    attr->active_mtu = largest_mtu_in(prm_get(out, PRM_PORT_ACTIVE_MTU), 0);
    return r < 0 ? r : read_speed(inquiry, PRM_PROTOCOL_IB, port);
}

int rd_vfio_read_port(const struct rd_device *device, struct ibv_context *verbs,
                      struct rd_port *port)
{
    struct inquiry inquiry = {.device = device, .verbs = verbs};
    int r = query_capabilities(&inquiry);

    if (r < 0)
        return r;
    port->attr.max_msg_sz = power_of_two(inquiry.out, GENERAL(LOG_MAX_MSG));
    return prm_get(inquiry.out, GENERAL(PORT_TYPE)) ? read_ethernet_port(&inquiry, port)
                                                    : read_infiniband_port(&inquiry, port);
}
