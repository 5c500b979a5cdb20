/* SPDX-License-Identifier: MIT */
/*
 * All that the doctor knows: the host model, what this process found when it tried the devices, and
 * what the daemon said. The checks read nothing else, so as JSON this is the capture.
 */
#pragma once

#include "common/host/expect.h"

#define CAPTURE_VERSION 1
#define DSCP_COUNT 64
#define PRIORITY_COUNT 8

#define COUNTER_RISE(X) \
    X(STRING, counter, "An error counter", .required = true) \
    X(U64, rise, "By how much it rose")
RD_RESULT(counter_rise, COUNTER_RISE);

#define DSCP_ENTRY(X) \
    X(U8, dscp, "A code point", .max = DSCP_COUNT - 1) \
    X(U8, priority, "The priority that it gets", .max = PRIORITY_COUNT - 1)
RD_RESULT(dscp_entry, DSCP_ENTRY);

#define LINK_QOS(X) \
    X(STRING, netdev, "The port's interface, or a member of its bond", .required = true) \
    X(U8, pfc, "A bit for each priority that has PFC; null without DCB", .nullable = true) \
    X(LIST(STRUCT(dscp_entry)), dscp_map, "With any entry, the card trusts DSCP", .max = 512) \
    X(BOOL, global_pause, "Whether it sends or obeys pause frames for the whole link") \
    X(COUNT, storms, "Times that the card held the link paused for too long, since boot") \
    X(COUNT, new_storms, "Those of them during the watch") \
    X(U8, paused_percent, "The share of the watch for which a priority was paused", .max = 100)
RD_RESULT(link_qos, LINK_QOS);

#define ARP_SETTINGS(X) \
    X(U8, arp_ignore, "The sysctl, as it applies to the interface") \
    X(U8, arp_filter, "Likewise") \
    X(U8, rp_filter, "Likewise") \
    X(BOOL, has_own_routes, "Whether a rule or a VRF gives the address its own routing table")
RD_RESULT(arp_settings, ARP_SETTINGS);

#define PORT_READING(X) \
    X(U32, number, "The port", .required = true) \
    X(COUNT, downs, "Its downs since its counters began") \
    X(LIST(STRUCT(counter_rise)), rises, "Error counters that rose during the watch", .max = 1024) \
    X(LIST(STRING), saturated, "Error counters that are full") \
    X(LIST(STRUCT(link_qos)), links, "On RoCE, each link that it sends through", .max = 256) \
    X(U8, cm_tos, "rdma_cm's default type of service", .nullable = true) \
    X(BOOL, cm_uses_v1, "Whether rdma_cm's default is RoCE v1") \
    X(U8, forced_tos, "The class that MLNX_OFED gives every QP", .nullable = true) \
    X(STRUCT(arp_settings), arp, "For the interface of its best GID", .nullable = true)
RD_RESULT(port_reading, PORT_READING);

#define DEVICE_READING(X) \
    X(STRING, name, "The device", .required = true) \
    X(STRING, node, "Its uverbs node, if the kernel offers one") \
    X(U16, error_number, "Why it did not open") \
    X(ENUM(rd_answers), takes_dmabuf, "Whether it can register a dma-buf") \
    X(LIST(STRUCT(port_reading)), ports, "Its ports")
RD_RESULT(device_reading, DEVICE_READING);

#define PORT_HISTORY(X) \
    X(STRING, device, "The device", .required = true) \
    X(U32, port, "The port") \
    X(BOOL, is_missing, "Whether the daemon misses the device") \
    X(BOOL, was_seen, "Whether it has ever seen it") \
    X(BOOL, expected_up, "Whether it expects the port up") \
    X(BOOL, flapping, "Whether the port has gone down too often within the window") \
    X(COUNT, recent_downs, "Its downs within the window") \
    X(BOOL, degraded, "Whether it is slower or narrower than it has been") \
    X(U32, rate_mbps, "Its rate") \
    X(U32, lanes, "Its width") \
    X(U32, best_rate_mbps, "The highest rate that it has had") \
    X(U32, best_lanes, "The greatest width that it has had") \
    X(LIST(STRUCT(counter_rise)), rises, "Error counters that rose in the window", .max = 1024)
RD_RESULT(port_history, PORT_HISTORY);

#define TROUBLE(X) \
    X(COUNT, count, "How many there are") \
    X(LIST(STRING), names, "The first of those that the caller may see")
RD_RESULT(trouble, TROUBLE);

#define DAEMON_FACTS(X) \
    X(BOOL, is_stalled, "Whether it did not answer in time") \
    X(STRING, problem, "Where it was sought and why that failed; null if it answered") \
    X(U32, window_seconds, "Its flap window") \
    X(LIST(STRUCT(port_history)), ports, "What it knows of each port", .max = 8192) \
    X(STRUCT(trouble), held, "Stored objects that may yet be restored") \
    X(STRUCT(trouble), gone, "Those that did not survive a restart") \
    X(STRUCT(trouble), ended, "Those that ended with a reboot") \
    X(STRUCT(trouble), failed_sets, "Declared sets that could not be applied")
RD_RESULT(daemon_facts, DAEMON_FACTS);

#define SYSTEM_FACTS(X) \
    X(U32, user, "The doctor's effective user") \
    X(U64, memory, "The host's memory in bytes") \
    X(U64, memlock, "The doctor's limit on locked memory") \
    X(U64, hard_memlock, "How far it could raise that") \
    X(BOOL, is_memlock_exempt, "Whether a capability exempts it") \
    X(ENUM(rd_answers), has_cm_module, "Whether rdma_ucm is loaded") \
    X(ENUM(rd_answers), has_cm_node, "Whether /dev/infiniband/rdma_cm is there") \
    X(BOOL, has_peermem, "Whether a GPU's peer memory module is loaded") \
    X(BOOL, has_closed_gpu_driver, "Whether NVIDIA's module is the one that exports no dma-buf")
RD_RESULT(system_facts, SYSTEM_FACTS);

#define NAMED_PORT(X) \
    X(STRING, device, "By name, PCI address, GUID or interface", .required = true, .min = 1) \
    X(U32, port, "The port; 0 for all of the device")
RD_RESULT(named_port, NAMED_PORT);

#define NODE_SETTINGS(X) \
    X(STRING, file, "Where they were sought") \
    X(INLINE(rd_good_node), node, "") \
    X(LIST(STRUCT(named_port)), expected_up, "From health.expected_up", .max = 8192) \
    X(STRING, problem, "Why the file could not be read")
RD_PARAMS(node_settings, NODE_SETTINGS);

#define FACTS(X) \
    X(U32, rdmad_capture, "The version of this format", .required = true) \
    X(U32, timeout_ms, "The time that the devices and the daemon had") \
    X(LIST(STRUCT(named_port)), wanted, "What the command line named", .max = 8192) \
    X(STRUCT(node_settings), settings, "From rdmad.json") \
    X(STRUCT(rd_host), host, "The host model", .required = true) \
    X(LIST(STRUCT(device_reading)), readings, "One for each device that was tried", .max = 8192) \
    X(STRUCT(system_facts), system, "The process and the kernel", .required = true) \
    X(STRUCT(daemon_facts), daemon, "What rdmad said", .required = true)
RD_RESULT(facts, FACTS);
