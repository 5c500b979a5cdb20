/* SPDX-License-Identifier: MIT */
/* What is known about a port's counters. */
#include "common/host/counter_names.h"

#include <glib.h>

#define ERROR .is_error = true
#define WORDS .counts_words = true

/* A new error counter is a lost packet to the alert rules, unless alerts.yml names it. */
/* clang-format off */
const struct rd_counter_name rd_counter_names[] = {
    /* counters/ */
    {"port_rcv_data", "port_data_received_bytes", .bits = 32, WORDS},
    {"port_xmit_data", "port_data_transmitted_bytes", .bits = 32, WORDS},
    {"port_rcv_packets", "port_packets_received", .bits = 32},
    {"port_xmit_packets", "port_packets_transmitted", .bits = 32},
    {"unicast_rcv_packets", .metric = "unicast_packets_received"},
    {"unicast_xmit_packets", .metric = "unicast_packets_transmitted"},
    {"multicast_rcv_packets", .metric = "multicast_packets_received"},
    {"multicast_xmit_packets", .metric = "multicast_packets_transmitted"},
    {"port_xmit_wait", "port_transmit_wait", .bits = 32},
    {"link_downed", "link_downed", .bits = 8},
    {"VL15_dropped", "vl15_dropped", .bits = 16},
    {"port_rcv_switch_relay_errors", "port_receive_switch_relay_errors", .bits = 16},
    {"symbol_error", "symbol_error", .bits = 16, ERROR},
    {"link_error_recovery", "link_error_recovery", .bits = 8, ERROR},
    {"local_link_integrity_errors", "local_link_integrity_errors", .bits = 4, ERROR},
    {"excessive_buffer_overrun_errors", "excessive_buffer_overrun_errors", .bits = 4, ERROR},
    {"port_rcv_errors", "port_errors_received", .bits = 16, ERROR},
    {"port_rcv_remote_physical_errors", "port_receive_remote_physical_errors", .bits = 16, ERROR},
    {"port_rcv_constraint_errors", "port_constraint_errors_received", .bits = 8, ERROR},
    {"port_xmit_constraint_errors", "port_constraint_errors_transmitted", .bits = 8, ERROR},
    {"port_rcv_discards", "port_discards_received", ERROR},
    {"port_xmit_discards", "port_discards_transmitted", .bits = 16, ERROR},

    /* counters_ext/, which only old vendor stacks have */
    {"port_rcv_data_64", "legacy_data_received_bytes", WORDS},
    {"port_xmit_data_64", "legacy_data_transmitted_bytes", WORDS},
    {"port_rcv_packets_64", .metric = "legacy_packets_received"},
    {"port_xmit_packets_64", .metric = "legacy_packets_transmitted"},
    {"port_unicast_rcv_packets", .metric = "legacy_unicast_packets_received"},
    {"port_unicast_xmit_packets", .metric = "legacy_unicast_packets_transmitted"},
    {"port_multicast_rcv_packets", .metric = "legacy_multicast_packets_received"},
    {"port_multicast_xmit_packets", .metric = "legacy_multicast_packets_transmitted"},

    /* hw_counters/ of mlx5 */
    {"implied_nak_seq_err", "implied_nak_seq_errors", ERROR},
    {"local_ack_timeout_err", "local_ack_timeout_errors", ERROR},
    {"out_of_sequence", "out_of_sequence_packets_received", ERROR},
    {"packet_seq_err", "packet_sequence_errors", ERROR},
    {"rx_icrc_encapsulated", "rx_icrc_encapsulated_errors", ERROR},
    {"req_transport_retries_exceeded", ERROR},
    {"duplicate_request", .metric = "duplicate_requests_packets"},
    {"np_cnp_sent", .metric = "np_cnp_packets_sent"},
    {"np_ecn_marked_roce_packets", .metric = "np_ecn_marked_roce_packets_received"},
    {"out_of_buffer", .metric = "out_of_buffer_drops"},
    {"req_cqe_error", .metric = "req_cqes_errors"},
    {"req_cqe_flush_error", .metric = "req_cqes_flush_errors"},
    {"req_remote_access_errors", .metric = "req_remote_access_errors"},
    {"req_remote_invalid_request", .metric = "req_remote_invalid_request_errors"},
    {"resp_cqe_error", .metric = "resp_cqes_errors"},
    {"resp_cqe_flush_error", .metric = "resp_cqes_flush_errors"},
    {"resp_local_length_error", .metric = "resp_local_length_errors"},
    {"resp_remote_access_errors", .metric = "resp_remote_access_errors"},
    {"rnr_nak_retry_err", .metric = "rnr_nak_retry_packets_received"},
    {"roce_adp_retrans", "roce_adp_retransmits", ERROR},
    {"roce_adp_retrans_to", "roce_adp_retransmits_timeout", ERROR},
    {"roce_slow_restart", .metric = "roce_slow_restart_used"},
    {"roce_slow_restart_cnps", .metric = "roce_slow_restart_cnps"},
    {"roce_slow_restart_trans", .metric = "roce_slow_restart"},
    {"rp_cnp_handled", .metric = "rp_cnp_packets_handled"},
    {"rp_cnp_ignored", .metric = "rp_cnp_ignored_packets_received"},
    {"rx_atomic_requests", .metric = "rx_atomic_requests"},
    {"rx_dct_connect", .metric = "rx_dct_connect_requests"},
    {"rx_read_requests", .metric = "rx_read_requests"},
    {"rx_write_requests", .metric = "rx_write_requests"},

    /* hw_counters/ of rxe; siw has no counters */
    {"completer_retry_err", ERROR},
    {"out_of_seq_request", ERROR},
    {"rcvd_seq_err", ERROR},
    {"retry_exceeded_err", ERROR},

    /* bnxt_re */
    {"max_retry_exceeded", ERROR},
    {"missing_resp", ERROR},
    {"oos_drop_count", ERROR},
    {"rx_roce_discards", ERROR},
    {"rx_roce_errors", ERROR},
    {"seq_err_naks_rcvd", ERROR},
    {"to_retransmits", ERROR},
    {"tx_roce_discards", ERROR},
    {"tx_roce_errors", ERROR},

    /* efa */
    {"impaired_remote_conn_events", ERROR},
    {"retrans_pkts", ERROR},
    {"retrans_timeout_events", ERROR},
    {"rx_drops", ERROR},
    {"unresponsive_remote_events", ERROR},

    /* erdma, in Linux and then in the vendor's own driver */
    {"tx_disable_drop_cnt", ERROR},
    {"tx_bps_limit_drop_cnt", ERROR},
    {"tx_pps_limit_drop_cnt", ERROR},
    {"rx_disable_drop_cnt", ERROR},
    {"rx_bps_limit_drop_cnt", ERROR},
    {"rx_pps_limit_drop_cnt", ERROR},
    {"hw_disable_drop_cnt", ERROR},
    {"hw_bps_limit_drop_cnt", ERROR},
    {"hw_pps_limit_drop_cnt", ERROR},
    {"hw_rx_disable_drop_cnt", ERROR},
    {"hw_rx_bps_limit_drop_cnt", ERROR},
    {"hw_rx_pps_limit_drop_cnt", ERROR},

    /* hfi1 */
    {"PktDrop", ERROR},
    {"RcResend", ERROR},
    {"RcSeqNak", ERROR},
    {"RcTimeOut", ERROR},
    {"RdmaSeq", ERROR},
    {"SeqNak", ERROR},

    /* ionic, whose firmware supplies the names */
    {"req_rx_impl_nak_seq_err", ERROR},
    {"req_rx_pkt_seq_err", ERROR},
    {"req_tx_retry_excd_err", ERROR},
    {"resp_rx_outouf_seq", ERROR},
    {"resp_tx_pkt_seq_err", ERROR},
    {"rx_rdma_mtu_discard_pkts", ERROR},
    {"tx_rdma_ack_timeout", ERROR},
    {"tx_rdma_retx_pkts", ERROR},

    /* irdma, with _ for the spaces in its names. Older kernels have those that begin with tcp. */
    {"CRC_errors", ERROR},
    {"InProtoErrors", ERROR},
    {"Nak_Sequence_Error", ERROR},
    {"Nak_Sequence_Error_Implied", ERROR},
    {"RTO", ERROR},
    {"Rcvd_Out_of_order_packets", ERROR},
    {"RetransSegs", ERROR},
    {"ip4InDiscards", ERROR},
    {"ip4InTruncatedPkts", ERROR},
    {"ip6InDiscards", ERROR},
    {"ip6InTruncatedPkts", ERROR},
    {"tcpInProtoErrors", ERROR},
    {"tcpRetransSegs", ERROR},

    /* mlx4 */
    {"rq_num_oos", ERROR},
    {"sq_num_oos", ERROR},
    {"sq_num_to", ERROR},
    {"sq_num_tree", ERROR},

    /* mana */
    {"requester_implicit_nak", ERROR},
    {"requester_oos_nak", ERROR},
    {"requester_timeout", ERROR},
    {"responder_oos", ERROR},
};
/* clang-format on */

const size_t rd_counter_name_count = G_N_ELEMENTS(rd_counter_names);

const struct rd_counter_name *rd_counter_name_find(const char *file)
{
    static const struct rd_counter_name unknown;

    for (size_t i = 0; i < rd_counter_name_count; i++) {
        if (g_str_equal(rd_counter_names[i].file, file))
            return &rd_counter_names[i];
    }
    return &unknown;
}
