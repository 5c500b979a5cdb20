/* SPDX-License-Identifier: MIT */
/* mlx5.query_device and mlx5.query_port: what only the direct verbs tell about a device. */
#include "daemon/device/queries.h"
#include "daemon/mlx5/queues/creation.h"
#include "daemon/mlx5/support.h"

#define BIT(n) (UINT64_C(1) << (n))

/* Bits newer than rdma-core 44 are given by number. */
static const struct rd_name context_flags[] = {
    {"cqe_v1", MLX5DV_CONTEXT_FLAGS_CQE_V1},
    {"mpw_allowed", MLX5DV_CONTEXT_FLAGS_MPW_ALLOWED},
    {"enhanced_mpw", MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW},
    {"cqe_128b_comp", MLX5DV_CONTEXT_FLAGS_CQE_128B_COMP},
    {"cqe_128b_pad", MLX5DV_CONTEXT_FLAGS_CQE_128B_PAD},
    {"packet_based_credit_mode", MLX5DV_CONTEXT_FLAGS_PACKET_BASED_CREDIT_MODE},
    {"real_time_ts", MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS},
    {"blueflame", BIT(8)},
    {0},
};

static const struct rd_name parsing_offloads[] = {{"parsing", MLX5DV_SW_PARSING},
                                                  {"csum", MLX5DV_SW_PARSING_CSUM},
                                                  {"lso", MLX5DV_SW_PARSING_LSO},
                                                  {0}};

/* The driver offers the Ethernet offloads on no others. */
static const struct rd_name offload_qp_types[] = {
    {"ud", BIT(IBV_QPT_UD)}, {"raw_packet", BIT(IBV_QPT_RAW_PACKET)}, {0}};

static const struct rd_name tunnels[] = {
    {"vxlan", MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_VXLAN},
    {"gre", MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_GRE},
    {"geneve", MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_GENEVE},
    {"cw_mpls_over_gre", MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_CW_MPLS_OVER_GRE},
    {"cw_mpls_over_udp", MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_CW_MPLS_OVER_UDP},
    {0},
};

static const struct rd_name flow_actions[] = {
    {"esp_aes_gcm", MLX5DV_FLOW_ACTION_FLAGS_ESP_AES_GCM},
    {"esp_aes_gcm_req_metadata", MLX5DV_FLOW_ACTION_FLAGS_ESP_AES_GCM_REQ_METADATA},
    {"esp_aes_gcm_spi_steering", MLX5DV_FLOW_ACTION_FLAGS_ESP_AES_GCM_SPI_STEERING},
    {"esp_aes_gcm_full_offload", MLX5DV_FLOW_ACTION_FLAGS_ESP_AES_GCM_FULL_OFFLOAD},
    {"esp_aes_gcm_tx_iv_is_esn", MLX5DV_FLOW_ACTION_FLAGS_ESP_AES_GCM_TX_IV_IS_ESN},
    {0},
};

static const struct rd_name dc_odp_operations[] = {
    {"send", IBV_ODP_SUPPORT_SEND},
    {"recv", IBV_ODP_SUPPORT_RECV},
    {"write", IBV_ODP_SUPPORT_WRITE},
    {"read", IBV_ODP_SUPPORT_READ},
    {"atomic", IBV_ODP_SUPPORT_ATOMIC},
    {"srq_recv", IBV_ODP_SUPPORT_SRQ_RECV},
    {0},
};

static const struct rd_name block_sizes[] = {
    {"512", MLX5DV_BLOCK_SIZE_CAP_512},   {"520", MLX5DV_BLOCK_SIZE_CAP_520},
    {"4048", MLX5DV_BLOCK_SIZE_CAP_4048}, {"4096", MLX5DV_BLOCK_SIZE_CAP_4096},
    {"4160", MLX5DV_BLOCK_SIZE_CAP_4160}, {0},
};

static const struct rd_name protections[] = {
    {"t10dif", MLX5DV_SIG_PROT_CAP_T10DIF}, {"crc", MLX5DV_SIG_PROT_CAP_CRC}, {0}};

static const struct rd_name guards[] = {
    {"crc", MLX5DV_SIG_T10DIF_BG_CAP_CRC}, {"csum", MLX5DV_SIG_T10DIF_BG_CAP_CSUM}, {0}};

static const struct rd_name crc_types[] = {{"crc32", MLX5DV_SIG_CRC_TYPE_CAP_CRC32},
                                           {"crc32c", MLX5DV_SIG_CRC_TYPE_CAP_CRC32C},
                                           {"crc64_xp10", MLX5DV_SIG_CRC_TYPE_CAP_CRC64_XP10},
                                           {0}};

static const struct rd_name crypto_engines[] = {
    {"aes_xts", MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS},
    {"aes_xts_single_block", MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS_SINGLE_BLOCK},
    {"aes_xts_multi_block", MLX5DV_CRYPTO_ENGINES_CAP_AES_XTS_MULTI_BLOCK},
    {0},
};

static const struct rd_name import_methods[] = {
    {"aes_xts", MLX5DV_CRYPTO_WRAPPED_IMPORT_METHOD_CAP_AES_XTS}, {0}};

static const struct rd_name crypto_flags[] = {
    {"crypto", MLX5DV_CRYPTO_CAPS_CRYPTO},
    {"wrapped_crypto_operational", MLX5DV_CRYPTO_CAPS_WRAPPED_CRYPTO_OPERATIONAL},
    {"wrapped_crypto_going_to_commissioning",
     MLX5DV_CRYPTO_CAPS_WRAPPED_CRYPTO_GOING_TO_COMMISSIONING},
    {0},
};

#define COMPRESSION(X) \
    X(U32, max_num, "Most completions in one compressed block") \
    X(FLAGS(rd_cqe_compression_formats), supported_format, "What a compressed completion may carry")
RD_VIEW(mlx5dv_cqe_comp_caps, COMPRESSION);

#define PARSING(X) \
    X(FLAGS(parsing_offloads), sw_parsing_offloads, "Offloads that can follow the offsets") \
    X(FLAGS(offload_qp_types), supported_qpts, "QP types that have it")
RD_VIEW(mlx5dv_sw_parsing_caps, PARSING);

#define STRIDING(X) \
    X(U32, min_single_stride_log_num_of_bytes, "Smallest stride, as a power of two") \
    X(U32, max_single_stride_log_num_of_bytes, "Largest stride, as a power of two") \
    X(U32, min_single_wqe_log_num_of_strides, "Fewest strides in a request, as a power of two") \
    X(U32, max_single_wqe_log_num_of_strides, "Most strides in a request, as a power of two") \
    X(FLAGS(offload_qp_types), supported_qpts, "QP types that have it")
RD_VIEW(mlx5dv_striding_rq_caps, STRIDING);

#define SIGNATURE(X) \
    X(FLAGS(block_sizes), block_size, "Sizes of a block, in bytes") \
    X(FLAGS(protections), block_prot, "Kinds of signature") \
    X(FLAGS(guards), t10dif_bg, "Kinds of T10-DIF guard") \
    X(FLAGS(crc_types), crc_type, "Kinds of CRC")
RD_VIEW(mlx5dv_sig_caps, SIGNATURE);

#define STREAMS(X) \
    X(U8, max_log_num_concurent, "Most streams of a DC initiator, as a power of two") \
    X(U8, max_log_num_errored, "Most that may fail before it does, as a power of two")
RD_VIEW(mlx5dv_dci_streams_caps, STREAMS);

#define CRYPTO(X) \
    X(U16, failed_selftests, "Self-tests that failed, one bit each", .hex = true) \
    X(FLAGS(crypto_engines), crypto_engines, "Engines") \
    X(FLAGS(import_methods), wrapped_import_method, "Engines whose keys must come wrapped") \
    X(U8, log_max_num_deks, "Most keys, as a power of two") \
    X(FLAGS(crypto_flags), flags, "What it has at all")
RD_VIEW(mlx5dv_crypto_caps, CRYPTO);

#define REGISTER(X) \
    X(U32, value, "Its value", .hex = true) \
    X(U32, mask, "The bits that hold the value", .hex = true)
RD_RESULT(mlx5_register, REGISTER);

#define OUT_OF_ORDER(X) \
    X(U32, max_rc, "On an RC QP") \
    X(U32, max_xrc, "On an XRC QP") \
    X(U32, max_dct, "On a DC target") \
    X(U32, max_ud, "On a UD QP") \
    X(U32, max_uc, "On a UC QP")
RD_RESULT(mlx5_ooo_recv_wrs_caps, OUT_OF_ORDER);

/* A field is null if the device, its driver or the installed libmlx5 does not report it. */
#define DEVICE(X) \
    X(U8, version, "Version of the direct verbs' data formats") \
    X(FLAGS(context_flags), flags, "Capabilities") \
    X(STRUCT(mlx5dv_cqe_comp_caps), cqe_comp_caps, "Compression of completions", .nullable = true) \
    X(STRUCT(mlx5dv_sw_parsing_caps), sw_parsing_caps, "Header offsets given by software", \
      .nullable = true) \
    X(STRUCT(mlx5dv_striding_rq_caps), striding_rq_caps, "Several packets to one receive request", \
      .nullable = true) \
    X(FLAGS(tunnels), tunnel_offloads_caps, "Tunnels that offloads see through", .nullable = true) \
    X(U32, max_dynamic_bfregs, "Most BlueFlame registers for thread domains", .nullable = true) \
    X(U64, max_clock_info_update_nsec, "Longest that clock information stays good", .unit = "ns", \
      .nullable = true) \
    X(FLAGS(flow_actions), flow_action_flags, "IPsec flow actions", .nullable = true) \
    X(FLAGS(dc_odp_operations), dc_odp_caps, "On-demand paging on DC", .nullable = true) \
    X(BOOL, hca_core_clock, "Whether device.query_rt_values can read its clock") \
    X(U8, num_lag_ports, "Ports in its bond", .nullable = true) \
    X(STRUCT(mlx5dv_sig_caps), sig_caps, "Block signatures", .nullable = true) \
    X(STRUCT(mlx5dv_dci_streams_caps), dci_streams_caps, "DC streams", .nullable = true) \
    X(SIZE, max_wr_memcpy_length, "Largest copy by a work request", .nullable = true) \
    X(STRUCT(mlx5dv_crypto_caps), crypto_caps, "Encryption", .nullable = true) \
    X(COUNT, max_dc_rd_atom, "Most reads and atomics under way toward a DC target", \
      .nullable = true) \
    X(COUNT, max_dc_init_rd_atom, "Most reads and atomics under way from a DC initiator", \
      .nullable = true) \
    X(STRUCT(mlx5_register), reg_c0, "What marks its own traffic in the switch", .nullable = true) \
    X(STRUCT(mlx5_ooo_recv_wrs_caps), ooo_recv_wrs_caps, \
      "Most receive requests when they may be used out of order", .nullable = true)
RD_RESULT(mlx5_device, DEVICE);

#define PORT(X) \
    X(U16, vport, "Its virtual port in the switch", .nullable = true) \
    X(U16, vport_vhca_id, "Id of the function behind that port", .nullable = true) \
    X(U16, esw_owner_vhca_id, "Id of the function that owns the switch", .nullable = true) \
    X(HEX, vport_steering_icm_rx, "Steering address for what it receives", .nullable = true) \
    X(HEX, vport_steering_icm_tx, "Steering address for what it sends", .nullable = true) \
    X(STRUCT(mlx5_register), reg_c0, "What marks its traffic in the switch", .nullable = true)
RD_RESULT(mlx5_port, PORT);

/* Copies a member from `dv` to `result`; it counts if its bit is among those `reported`. */
#define TAKE(member, bit) (result->member = dv->member, result->has_##member = reported & (bit))

#define TAKE_REGISTER(bit) \
    (result->reg_c0 = (struct mlx5_register){.value = dv->reg_c0.value, .mask = dv->reg_c0.mask}, \
     result->has_reg_c0 = reported & (bit))

static void describe_device(const struct mlx5dv_context *dv, struct mlx5_device *result)
{
    uint64_t reported = dv->comp_mask;

    result->version = dv->version;
    result->flags = dv->flags;
    result->hca_core_clock = reported & MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK;
    TAKE(cqe_comp_caps, MLX5DV_CONTEXT_MASK_CQE_COMPRESION);
    TAKE(sw_parsing_caps, MLX5DV_CONTEXT_MASK_SWP);
    TAKE(striding_rq_caps, MLX5DV_CONTEXT_MASK_STRIDING_RQ);
    TAKE(tunnel_offloads_caps, MLX5DV_CONTEXT_MASK_TUNNEL_OFFLOADS);
    TAKE(max_dynamic_bfregs, MLX5DV_CONTEXT_MASK_DYN_BFREGS);
    TAKE(max_clock_info_update_nsec, MLX5DV_CONTEXT_MASK_CLOCK_INFO_UPDATE);
    TAKE(flow_action_flags, MLX5DV_CONTEXT_MASK_FLOW_ACTION_FLAGS);
    TAKE(dc_odp_caps, MLX5DV_CONTEXT_MASK_DC_ODP_CAPS);
    TAKE(num_lag_ports, MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS);
    TAKE(sig_caps, MLX5DV_CONTEXT_MASK_SIGNATURE_OFFLOAD);
    TAKE(dci_streams_caps, MLX5DV_CONTEXT_MASK_DCI_STREAMS);
    TAKE(max_wr_memcpy_length, MLX5DV_CONTEXT_MASK_WR_MEMCPY_LENGTH);
    TAKE(crypto_caps, MLX5DV_CONTEXT_MASK_CRYPTO_OFFLOAD);
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_MAX_DC_RD_ATOM
    TAKE(max_dc_rd_atom, MLX5DV_CONTEXT_MASK_MAX_DC_RD_ATOM);
    TAKE(max_dc_init_rd_atom, MLX5DV_CONTEXT_MASK_MAX_DC_RD_ATOM);
#endif
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_REG_C0
    TAKE_REGISTER(MLX5DV_CONTEXT_MASK_REG_C0);
#endif
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_OOO_RECV_WRS_CAPS
    result->has_ooo_recv_wrs_caps = reported & MLX5DV_CONTEXT_MASK_OOO_RECV_WRS;
    result->ooo_recv_wrs_caps = (struct mlx5_ooo_recv_wrs_caps){
        .max_rc = dv->ooo_recv_wrs_caps.max_rc,
        .max_xrc = dv->ooo_recv_wrs_caps.max_xrc,
        .max_dct = dv->ooo_recv_wrs_caps.max_dct,
        .max_ud = dv->ooo_recv_wrs_caps.max_ud,
        .max_uc = dv->ooo_recv_wrs_caps.max_uc,
    };
#endif
}

/* Only the members in our header: a newer library would write past the end of the struct. */
static uint64_t known_members(void)
{
    uint64_t mask = 2 * MLX5DV_CONTEXT_MASK_CRYPTO_OFFLOAD - 1;

#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_MAX_DC_RD_ATOM
    mask |= MLX5DV_CONTEXT_MASK_MAX_DC_RD_ATOM;
#endif
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_REG_C0
    mask |= MLX5DV_CONTEXT_MASK_REG_C0;
#endif
#ifdef HAVE_STRUCT_MLX5DV_CONTEXT_OOO_RECV_WRS_CAPS
    mask |= MLX5DV_CONTEXT_MASK_OOO_RECV_WRS;
#endif
    return mask;
}

static int query_device(struct rd_call *call)
{
    struct mlx5dv_context dv = {.comp_mask = known_members()};
    int r = rd_status(mlx5dv_query_device(call->verbs, &dv));

    if (r == 0)
        describe_device(&dv, RD_RESULT_OF(call, mlx5_device));
    return r;
}

static void describe_port(const struct mlx5dv_port *dv, struct mlx5_port *result)
{
    uint64_t reported = dv->flags;

    TAKE(vport, MLX5DV_QUERY_PORT_VPORT);
    TAKE(vport_vhca_id, MLX5DV_QUERY_PORT_VPORT_VHCA_ID);
    TAKE(esw_owner_vhca_id, MLX5DV_QUERY_PORT_ESW_OWNER_VHCA_ID);
    TAKE(vport_steering_icm_rx, MLX5DV_QUERY_PORT_VPORT_STEERING_ICM_RX);
    TAKE(vport_steering_icm_tx, MLX5DV_QUERY_PORT_VPORT_STEERING_ICM_TX);
    TAKE_REGISTER(MLX5DV_QUERY_PORT_VPORT_REG_C0);
}

static int query_port(struct rd_call *call)
{
    const struct rd_port_query *query = RD_PARAMS_OF(call, rd_port_query);
    struct mlx5dv_port dv = {0};
    int r = rd_status(mlx5dv_query_port(call->verbs, query->port, &dv));

    if (r == 0)
        describe_port(&dv, RD_RESULT_OF(call, mlx5_port));
    return r;
}

static const struct rd_method methods[] = {
    {"mlx5.query_device", "Show an mlx5 device's own capabilities; null where it reports none",
     rd_device_query_record, mlx5_device_record, .needs = {&rd_mlx5_verbs, "mlx5 direct verbs"},
     .run = query_device, RD_QUERY},
    {"mlx5.query_port", "Show a port's place in the device's switch; null outside switchdev mode",
     rd_port_query_record, mlx5_port_record, .needs = {&rd_mlx5_verbs, "mlx5 direct verbs"},
     .check = rd_check_port_query, .run = query_port, RD_QUERY},
    {0},
};

static const struct rd_group groups[] = {{"mlx5", "What only mlx5 (ConnectX) devices tell"}, {0}};

RD_MODULE(device_caps, .groups = groups, .methods = methods);
