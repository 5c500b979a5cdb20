/* SPDX-License-Identifier: MIT */
/* The commands, in the order of the help, and the methods that have a view of their own. */
#include "client/rdmactl/dispatch/command.h"

/* clang-format off */
#define COMMANDS(X) \
    X(status_command) \
    X(tree_command) \
    X(qos_command) \
    X(events_command) \
    X(doctor_command) \
    X(top_command) \
    X(metrics_command) \
    X(apply_command) \
    X(export_command) \
    X(selftest_command) \
    X(bridge_command) \
    X(call_command)

#define VERB_COMMANDS(X) \
    X(region_load_command) \
    X(region_save_command)

#define METHOD_VIEWS(X) \
    X(config_apply_view) \
    X(config_list_view) \
    X(config_remove_view) \
    X(daemon_ping_view) \
    X(device_list_view) \
    X(dm_read_view) \
    X(dm_write_view) \
    X(event_list_view) \
    X(mr_read_view) \
    X(mr_write_view) \
    X(port_counters_view) \
    X(port_health_view) \
    X(qp_connect_view) \
    X(region_create_view) \
    X(region_list_view) \
    X(rpc_discover_view) \
    X(txn_run_view) \
    X(umem_read_view) \
    X(umem_write_view)
/* clang-format on */

#define DECLARE_COMMAND(name) extern const struct command name;
#define DECLARE_VIEW(name) extern const struct method_view name;
#define ADDRESS(name) &name,

COMMANDS(DECLARE_COMMAND)
VERB_COMMANDS(DECLARE_COMMAND)
METHOD_VIEWS(DECLARE_VIEW)

const struct command *const commands[] = {COMMANDS(ADDRESS) NULL};
const struct command *const verb_commands[] = {VERB_COMMANDS(ADDRESS) NULL};
const struct method_view *const method_views[] = {METHOD_VIEWS(ADDRESS) NULL};
