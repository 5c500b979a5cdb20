/* SPDX-License-Identifier: MIT */
/* The verbs' device and port attributes. Bits newer than rdma-core 44 are given by number. */
#include "daemon/device/attributes.h"

#define BIT(n) (UINT64_C(1) << (n))

const struct rd_name rd_node_types[] = {
    {"ca", IBV_NODE_CA},
    {"switch", IBV_NODE_SWITCH},
    {"router", IBV_NODE_ROUTER},
    {"rnic", IBV_NODE_RNIC},
    {"usnic", IBV_NODE_USNIC},
    {"usnic_udp", IBV_NODE_USNIC_UDP},
    {"unspecified", IBV_NODE_UNSPECIFIED},
    {"unknown", (uint32_t)IBV_NODE_UNKNOWN},
    {0},
};

const struct rd_name rd_transport_types[] = {
    {"ib", IBV_TRANSPORT_IB},
    {"iwarp", IBV_TRANSPORT_IWARP},
    {"usnic", IBV_TRANSPORT_USNIC},
    {"usnic_udp", IBV_TRANSPORT_USNIC_UDP},
    {"unspecified", IBV_TRANSPORT_UNSPECIFIED},
    {"unknown", (uint32_t)IBV_TRANSPORT_UNKNOWN},
    {0},
};

const struct rd_name rd_gid_types[] = {{"ib", IBV_GID_TYPE_IB},
                                       {"roce_v1", IBV_GID_TYPE_ROCE_V1},
                                       {"roce_v2", IBV_GID_TYPE_ROCE_V2},
                                       {0}};

const struct rd_name rd_rx_hash_fields[] = {
    {"src_ipv4", IBV_RX_HASH_SRC_IPV4},
    {"dst_ipv4", IBV_RX_HASH_DST_IPV4},
    {"src_ipv6", IBV_RX_HASH_SRC_IPV6},
    {"dst_ipv6", IBV_RX_HASH_DST_IPV6},
    {"src_port_tcp", IBV_RX_HASH_SRC_PORT_TCP},
    {"dst_port_tcp", IBV_RX_HASH_DST_PORT_TCP},
    {"src_port_udp", IBV_RX_HASH_SRC_PORT_UDP},
    {"dst_port_udp", IBV_RX_HASH_DST_PORT_UDP},
    {"ipsec_spi", IBV_RX_HASH_IPSEC_SPI},
    {"inner", IBV_RX_HASH_INNER},
    {0},
};

const struct rd_name rd_rx_hash_functions[] = {{"toeplitz", IBV_RX_HASH_FUNC_TOEPLITZ}, {0}};

static const struct rd_name device_caps[] = {
    {"resize_max_wr", IBV_DEVICE_RESIZE_MAX_WR},
    {"bad_pkey_cntr", IBV_DEVICE_BAD_PKEY_CNTR},
    {"bad_qkey_cntr", IBV_DEVICE_BAD_QKEY_CNTR},
    {"raw_multi", IBV_DEVICE_RAW_MULTI},
    {"auto_path_mig", IBV_DEVICE_AUTO_PATH_MIG},
    {"change_phy_port", IBV_DEVICE_CHANGE_PHY_PORT},
    {"ud_av_port_enforce", IBV_DEVICE_UD_AV_PORT_ENFORCE},
    {"curr_qp_state_mod", IBV_DEVICE_CURR_QP_STATE_MOD},
    {"shutdown_port", IBV_DEVICE_SHUTDOWN_PORT},
    {"init_type", IBV_DEVICE_INIT_TYPE},
    {"port_active_event", IBV_DEVICE_PORT_ACTIVE_EVENT},
    {"sys_image_guid", IBV_DEVICE_SYS_IMAGE_GUID},
    {"rc_rnr_nak_gen", IBV_DEVICE_RC_RNR_NAK_GEN},
    {"srq_resize", IBV_DEVICE_SRQ_RESIZE},
    {"n_notify_cq", IBV_DEVICE_N_NOTIFY_CQ},
    {"mem_window", IBV_DEVICE_MEM_WINDOW},
    {"ud_ip_csum", IBV_DEVICE_UD_IP_CSUM},
    {"xrc", IBV_DEVICE_XRC},
    {"mem_mgt_extensions", IBV_DEVICE_MEM_MGT_EXTENSIONS},
    {"mem_window_type_2a", IBV_DEVICE_MEM_WINDOW_TYPE_2A},
    {"mem_window_type_2b", IBV_DEVICE_MEM_WINDOW_TYPE_2B},
    {"rc_ip_csum", IBV_DEVICE_RC_IP_CSUM},
    {"raw_ip_csum", IBV_DEVICE_RAW_IP_CSUM},
    {"managed_flow_steering", IBV_DEVICE_MANAGED_FLOW_STEERING},
    {"raw_scatter_fcs", IBV_DEVICE_RAW_SCATTER_FCS},
    {"pci_write_end_padding", IBV_DEVICE_PCI_WRITE_END_PADDING},
    {0},
};

static const struct rd_name atomic_caps[] = {
    {"none", IBV_ATOMIC_NONE}, {"hca", IBV_ATOMIC_HCA}, {"glob", IBV_ATOMIC_GLOB}, {0}};

static const struct rd_name odp_general_caps[] = {
    {"support", IBV_ODP_SUPPORT}, {"implicit", IBV_ODP_SUPPORT_IMPLICIT}, {0}};

static const struct rd_name odp_operations[] = {
    {"send", IBV_ODP_SUPPORT_SEND},
    {"recv", IBV_ODP_SUPPORT_RECV},
    {"write", IBV_ODP_SUPPORT_WRITE},
    {"read", IBV_ODP_SUPPORT_READ},
    {"atomic", IBV_ODP_SUPPORT_ATOMIC},
    {"srq_recv", IBV_ODP_SUPPORT_SRQ_RECV},
    {"flush", BIT(6)},
    {"atomic_write", BIT(7)},
    {0},
};

static const struct rd_name qp_type_bits[] = {
    {"rc", BIT(IBV_QPT_RC)},
    {"uc", BIT(IBV_QPT_UC)},
    {"ud", BIT(IBV_QPT_UD)},
    {"raw_packet", BIT(IBV_QPT_RAW_PACKET)},
    {"xrc_send", BIT(IBV_QPT_XRC_SEND)},
    {"xrc_recv", BIT(IBV_QPT_XRC_RECV)},
    {0},
};

static const struct rd_name raw_packet_caps[] = {
    {"cvlan_stripping", IBV_RAW_PACKET_CAP_CVLAN_STRIPPING},
    {"scatter_fcs", IBV_RAW_PACKET_CAP_SCATTER_FCS},
    {"ip_csum", IBV_RAW_PACKET_CAP_IP_CSUM},
    {"delay_drop", IBV_RAW_PACKET_CAP_DELAY_DROP},
    {0},
};

static const struct rd_name tm_flags[] = {{"rc", IBV_TM_CAP_RC}, {0}};

static const struct rd_name pci_atomic_sizes[] = {
    {"4_byte", IBV_PCI_ATOMIC_OPERATION_4_BYTE_SIZE_SUP},
    {"8_byte", IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP},
    {"16_byte", IBV_PCI_ATOMIC_OPERATION_16_BYTE_SIZE_SUP},
    {0}};

#define DEVICE_ATTR(X) \
    X(GUID, node_guid, "The device's GUID", .column = true) \
    X(GUID, sys_image_guid, "GUID of the adapter it is part of") \
    X(CHARS, fw_ver, "Firmware version", .column = true) \
    X(U32, vendor_id, "The vendor's IEEE id", .hex = true) \
    X(U32, vendor_part_id, "The vendor's part number") \
    X(U32, hw_ver, "Hardware version", .hex = true) \
    X(U64, max_mr_size, "Largest memory region", .unit = "bytes") \
    X(HEX, page_size_cap, "Page sizes it can use, one bit each") \
    X(FLAGS(device_caps), device_cap_flags, "Capabilities") \
    X(INT, max_qp, "Most queue pairs") \
    X(INT, max_qp_wr, "Most outstanding requests on a work queue") \
    X(INT, max_sge, "Most scatter entries in a request") \
    X(INT, max_sge_rd, "Most scatter entries in an RDMA read") \
    X(INT, max_cq, "Most completion queues") \
    X(INT, max_cqe, "Most entries in a completion queue") \
    X(INT, max_mr, "Most memory regions") \
    X(INT, max_pd, "Most protection domains") \
    X(INT, max_qp_rd_atom, "Most reads and atomics under way toward one QP") \
    X(INT, max_ee_rd_atom, "Most reads and atomics under way toward an end-to-end context") \
    X(INT, max_res_rd_atom, "Most reads and atomics under way toward the device") \
    X(INT, max_qp_init_rd_atom, "Most reads and atomics under way from one QP") \
    X(INT, max_ee_init_rd_atom, "Most reads and atomics under way from an end-to-end context") \
    X(ENUM(atomic_caps), atomic_cap, "With respect to what its atomics are atomic") \
    X(INT, max_ee, "Most end-to-end contexts") \
    X(INT, max_rdd, "Most reliable datagram domains") \
    X(INT, max_mw, "Most memory windows") \
    X(INT, max_raw_ipv6_qp, "Most raw IPv6 datagram QPs") \
    X(INT, max_raw_ethy_qp, "Most raw Ethertype datagram QPs") \
    X(INT, max_mcast_grp, "Most multicast groups") \
    X(INT, max_mcast_qp_attach, "Most QPs in a multicast group") \
    X(INT, max_total_mcast_qp_attach, "Most QPs in all multicast groups") \
    X(INT, max_ah, "Most address handles") \
    X(INT, max_fmr, "Most fast memory regions") \
    X(INT, max_map_per_fmr, "Most mappings of one before it is unmapped") \
    X(INT, max_srq, "Most shared receive queues") \
    X(INT, max_srq_wr, "Most requests on a shared receive queue") \
    X(INT, max_srq_sge, "Most scatter entries in one of those") \
    X(U16, max_pkeys, "Most partitions") \
    X(U8, local_ca_ack_delay, "Its delay in acknowledging, as a power of two of 4.096 us") \
    X(U8, phys_port_cnt, "Number of ports")
RD_VIEW(ibv_device_attr, DEVICE_ATTR);

#define ODP_CAPS(X) \
    X(FLAGS(odp_general_caps), general_caps, "What it has at all") \
    X(FLAGS(odp_operations), per_transport_caps.rc_odp_caps, "Operations on RC", \
      .key = "rc_odp_caps") \
    X(FLAGS(odp_operations), per_transport_caps.uc_odp_caps, "Operations on UC", \
      .key = "uc_odp_caps") \
    X(FLAGS(odp_operations), per_transport_caps.ud_odp_caps, "Operations on UD", \
      .key = "ud_odp_caps")
RD_VIEW(ibv_odp_caps, ODP_CAPS);

#define TSO_CAPS(X) \
    X(SIZE, max_tso, "Largest payload") \
    X(FLAGS(qp_type_bits), supported_qpts, "QP types that have it")
RD_VIEW(ibv_tso_caps, TSO_CAPS);

#define RSS_CAPS(X) \
    X(FLAGS(qp_type_bits), supported_qpts, "QP types that have it") \
    X(U32, max_rwq_indirection_tables, "Most indirection tables") \
    X(U32, max_rwq_indirection_table_size, "Most entries in one") \
    X(FLAGS(rd_rx_hash_fields), rx_hash_fields_mask, "Packet fields it can hash") \
    X(FLAGS(rd_rx_hash_functions), rx_hash_function, "Hash functions")
RD_VIEW(ibv_rss_caps, RSS_CAPS);

#define PACING_CAPS(X) \
    X(RATE, qp_rate_limit_min, "Lowest rate limit", .unit = "kbit/s") \
    X(RATE, qp_rate_limit_max, "Highest rate limit", .unit = "kbit/s") \
    X(FLAGS(qp_type_bits), supported_qpts, "QP types that have it")
RD_VIEW(ibv_packet_pacing_caps, PACING_CAPS);

#define TM_CAPS(X) \
    X(SIZE, max_rndv_hdr_size, "Largest rendezvous header") \
    X(U32, max_num_tags, "Most tagged buffers in a matching list") \
    X(FLAGS(tm_flags), flags, "Transports that have it") \
    X(U32, max_ops, "Most list operations under way") \
    X(U32, max_sge, "Most scatter entries in a tagged buffer")
RD_VIEW(ibv_tm_caps, TM_CAPS);

#define MODERATION_CAPS(X) \
    X(U16, max_cq_count, "Most completions for one event") \
    X(U16, max_cq_period, "Longest delay of an event", .unit = "us")
RD_VIEW(ibv_cq_moderation_caps, MODERATION_CAPS);

#define PCI_ATOMIC_CAPS(X) \
    X(FLAGS(pci_atomic_sizes), fetch_add, "Operand sizes of fetch-and-add") \
    X(FLAGS(pci_atomic_sizes), swap, "Operand sizes of swap") \
    X(FLAGS(pci_atomic_sizes), compare_swap, "Operand sizes of compare-and-swap")
RD_VIEW(ibv_pci_atomic_caps, PCI_ATOMIC_CAPS);

#define DEVICE_ATTR_EX(X) \
    X(INLINE(ibv_device_attr), orig_attr, "") \
    X(U32, phys_port_cnt_ex, "Number of ports, also beyond 255") \
    X(FLAGS(device_caps), device_cap_flags_ex, "Capabilities, with the extended ones") \
    X(STRUCT(ibv_odp_caps), odp_caps, "On-demand paging") \
    X(FLAGS(odp_operations), xrc_odp_caps, "On-demand paging operations on XRC") \
    X(HEX, completion_timestamp_mask, "Valid bits of a completion's time stamp") \
    X(COUNT, hca_core_clock, "Frequency of its clock", .unit = "kHz") \
    X(STRUCT(ibv_tso_caps), tso_caps, "TCP segmentation offload") \
    X(STRUCT(ibv_rss_caps), rss_caps, "Receive-side scaling") \
    X(U32, max_wq_type_rq, "Most receive work queues") \
    X(STRUCT(ibv_packet_pacing_caps), packet_pacing_caps, "Packet pacing") \
    X(FLAGS(raw_packet_caps), raw_packet_caps, "Offloads of raw-packet QPs") \
    X(STRUCT(ibv_tm_caps), tm_caps, "Tag matching") \
    X(STRUCT(ibv_cq_moderation_caps), cq_mod_caps, "Moderation of completion events") \
    X(SIZE, max_dm_size, "Device memory") \
    X(STRUCT(ibv_pci_atomic_caps), pci_atomic_caps, "Atomics across PCI")
RD_SHARED_VIEW(ibv_device_attr_ex, DEVICE_ATTR_EX);

static const struct rd_name port_states[] = {
    {"nop", IBV_PORT_NOP},
    {"down", IBV_PORT_DOWN},
    {"init", IBV_PORT_INIT},
    {"armed", IBV_PORT_ARMED},
    {"active", IBV_PORT_ACTIVE},
    {"active_defer", IBV_PORT_ACTIVE_DEFER},
    {0},
};

static const struct rd_name physical_states[] = {
    {"sleep", 1},    {"polling", 2},
    {"disabled", 3}, {"port_configuration_training", 4},
    {"link_up", 5},  {"link_error_recovery", 6},
    {"phy_test", 7}, {0},
};

static const struct rd_name link_layers[] = {{"unspecified", IBV_LINK_LAYER_UNSPECIFIED},
                                             {"infiniband", IBV_LINK_LAYER_INFINIBAND},
                                             {"ethernet", IBV_LINK_LAYER_ETHERNET},
                                             {0}};

static const struct rd_name port_caps[] = {
    {"sm", IBV_PORT_SM},
    {"notice_sup", IBV_PORT_NOTICE_SUP},
    {"trap_sup", IBV_PORT_TRAP_SUP},
    {"opt_ipd_sup", IBV_PORT_OPT_IPD_SUP},
    {"auto_migr_sup", IBV_PORT_AUTO_MIGR_SUP},
    {"sl_map_sup", IBV_PORT_SL_MAP_SUP},
    {"mkey_nvram", IBV_PORT_MKEY_NVRAM},
    {"pkey_nvram", IBV_PORT_PKEY_NVRAM},
    {"led_info_sup", IBV_PORT_LED_INFO_SUP},
    {"sys_image_guid_sup", IBV_PORT_SYS_IMAGE_GUID_SUP},
    {"pkey_sw_ext_port_trap_sup", IBV_PORT_PKEY_SW_EXT_PORT_TRAP_SUP},
    {"extended_speeds_sup", IBV_PORT_EXTENDED_SPEEDS_SUP},
    {"cap_mask2_sup", IBV_PORT_CAP_MASK2_SUP},
    {"cm_sup", IBV_PORT_CM_SUP},
    {"snmp_tunnel_sup", IBV_PORT_SNMP_TUNNEL_SUP},
    {"reinit_sup", IBV_PORT_REINIT_SUP},
    {"device_mgmt_sup", IBV_PORT_DEVICE_MGMT_SUP},
    {"vendor_class_sup", IBV_PORT_VENDOR_CLASS_SUP},
    {"dr_notice_sup", IBV_PORT_DR_NOTICE_SUP},
    {"cap_mask_notice_sup", IBV_PORT_CAP_MASK_NOTICE_SUP},
    {"boot_mgmt_sup", IBV_PORT_BOOT_MGMT_SUP},
    {"link_latency_sup", IBV_PORT_LINK_LATENCY_SUP},
    {"client_reg_sup", IBV_PORT_CLIENT_REG_SUP},
    {"ip_based_gids", IBV_PORT_IP_BASED_GIDS},
    {0},
};

static const struct rd_name port_caps2[] = {
    {"set_node_desc_sup", IBV_PORT_SET_NODE_DESC_SUP},
    {"info_ext_sup", IBV_PORT_INFO_EXT_SUP},
    {"virt_sup", IBV_PORT_VIRT_SUP},
    {"switch_port_state_table_sup", IBV_PORT_SWITCH_PORT_STATE_TABLE_SUP},
    {"link_width_2x_sup", IBV_PORT_LINK_WIDTH_2X_SUP},
    {"link_speed_hdr_sup", IBV_PORT_LINK_SPEED_HDR_SUP},
    {"link_speed_ndr_sup", IBV_PORT_LINK_SPEED_NDR_SUP},
    {"link_speed_xdr_sup", BIT(12)},
    {0},
};

static const struct rd_name port_flags[] = {{"grh_required", IBV_QPF_GRH_REQUIRED}, {0}};

#define PORT_ATTR(X) \
    X(ENUM(port_states), state, "Logical state", .column = true) \
    X(ENUM(physical_states), phys_state, "Physical state") \
    X(ENUM(link_layers), link_layer, "Link layer", .column = true) \
    X(MTU, active_mtu, "MTU in use", .column = true) \
    X(MTU, max_mtu, "Largest MTU") \
    X(U8, active_speed, "Code of the lane speed") \
    X(U8, active_width, "Code of the link width") \
    X(SIZE, max_msg_sz, "Largest message") \
    X(INT, gid_tbl_len, "Size of the GID table") \
    X(U16, pkey_tbl_len, "Size of the P_Key table") \
    X(U16, lid, "Base LID") \
    X(U8, lmc, "Bits of the LID that choose a path") \
    X(U16, sm_lid, "LID of the subnet manager") \
    X(U8, sm_sl, "Service level toward the subnet manager") \
    X(U8, max_vl_num, "Code of the number of virtual lanes") \
    X(U8, subnet_timeout, "Propagation delay, as a power of two of 4.096 us") \
    X(U8, init_type_reply, "How the subnet manager initialized it") \
    X(U32, bad_pkey_cntr, "Packets with a bad P_Key") \
    X(U32, qkey_viol_cntr, "Packets with a bad Q_Key") \
    X(FLAGS(port_caps), port_cap_flags, "Capabilities") \
    X(FLAGS(port_caps2), port_cap_flags2, "More capabilities") \
    X(FLAGS(port_flags), flags, "What addresses on it need")
RD_SHARED_VIEW(ibv_port_attr, PORT_ATTR);
