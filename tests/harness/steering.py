# SPDX-License-Identifier: MIT
"""Short cuts for tests of mlx5 steering."""

import base64
import struct

from harness.devx import mailbox
from harness.queues import frame, make_ready
from harness.verbs import Peer


def encoded(data):
    return base64.b64encode(data).decode()


def raw_peer(client, device, **options):
    return make_ready(Peer(client, device, qp_type="raw_packet", **options))


def vxlan_headers(vni):
    return frame(dport=4789)[:42] + struct.pack("!II", 1 << 27, vni << 8)


class Builder:
    """builder.KIND(...) creates an object and gives its id."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, kind):
        return lambda **params: self.client.call(f"{kind}.create", **params)["id"]

    def action(self, domain, action_type, **params):
        return self.dr_action(domain=domain, type=action_type, **params)

    def rule(self, table, match, *actions, **matcher):
        """A direct rule, under a matcher of its own."""
        return self.dr_rule(matcher=self.dr_matcher(table=table, match=match, **matcher),
                            match=match, actions=actions)

    def flow(self, device, match, ft_type="nic_rx", priority=0, **params):
        """An mlx5 flow, likewise."""
        matcher = self.flow_matcher(device=device, match=match, ft_type=ft_type, priority=priority)
        return self.mlx5_flow(matcher=matcher, match=match, **params)

    def tir(self, device, rqn):
        return self.devx_obj(device=device, outlen=16,
                             **{"in": mailbox(0x900, 272, (0x1e8, 24, rqn))})
