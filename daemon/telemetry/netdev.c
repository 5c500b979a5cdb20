/* SPDX-License-Identifier: MIT */
/* Reading a network interface's count of downs and its speed. */
#include "daemon/telemetry/netdev.h"

#include "daemon/telemetry/ethtool.h"

#include <errno.h>

/* What mlx5 reports for an active port when it cannot tell the rate. */
#define MLX5_DEFAULT_MBPS 40000

/*
 * mlx5 turns the carrier off and on to change rings, channels or the trust mode, and counts the
 * link's real downs apart. Its statistics cost many firmware commands, so they are read only after
 * the carrier or the port's state has changed.
 */
static void read_downs(struct rd_netdev_sample *sample, const char *folder, uint32_t state)
{
    static const char *const names[] = {"link_down_events_phy", "rx_packets_phy"};
    g_autofree char *netdev = g_path_get_basename(folder);
    uint64_t carrier = 0, values[G_N_ELEMENTS(names)];
    bool has_carrier = rd_file_number(folder, "carrier_down_count", &carrier);

    if (sample->has_down_count && carrier == sample->carrier_down_count && state == sample->state)
        return;

    int r =
        has_carrier ? rd_ethtool_statistics(netdev, names, values, G_N_ELEMENTS(names)) : -ENOENT;

    if (r == -EAGAIN && sample->counts_physical_downs)
        return;
    /* A function that may not read the physical port, such as a virtual one, has 0 in both. */
    sample->counts_physical_downs = r == 0 && values[1] > 0;
    sample->down_count = sample->counts_physical_downs ? values[0] : carrier;
    sample->has_down_count = has_carrier;
    sample->carrier_down_count = carrier;
    sample->state = r == -EAGAIN ? 0 : state;
}

static void read_rate(struct rd_netdev_sample *sample, const char *folder,
                      const struct rd_host_port *facts)
{
    if (facts && facts->bond.name) {
        /* While no member is up, the model falls back on the port's own rate, which is made up. */
        struct rd_host_port members = {.state = facts->state, .bond = facts->bond};

        sample->rate_mbps = rd_port_rate(&members);
        sample->lanes = 0;
    } else if (sample->rate_mbps == MLX5_DEFAULT_MBPS) {
        g_autofree char *speed = rd_file_text(folder, "speed");

        if (speed && !g_str_equal(speed, G_STRINGIFY(MLX5_DEFAULT_MBPS)))
            sample->rate_mbps = sample->lanes = 0;
    }
}

void rd_netdev_sample_update(struct rd_netdev_sample *sample, const char *folder,
                             const struct rd_sample *port, const struct rd_host_port *facts)
{
    /* An IPoIB interface also loses its carrier whenever it has to rejoin its broadcast group. */
    bool is_usable = folder && port->is_ethernet;
    uint64_t ifindex = 0;

    if (is_usable)
        rd_file_number(folder, "ifindex", &ifindex);
    if (!is_usable || ifindex != sample->ifindex)
        *sample = (struct rd_netdev_sample){.ifindex = ifindex};
    sample->rate_mbps = port->rate_mbps;
    sample->lanes = port->lanes;
    if (!is_usable)
        return;
    read_downs(sample, folder, port->state);
    read_rate(sample, folder, facts);
}
