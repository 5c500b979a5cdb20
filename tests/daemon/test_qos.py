# SPDX-License-Identifier: MIT
"""Scheduling trees, pacing entries and rate limits, held against the emulator's own view."""

import pytest

from harness import users

DEVICE = "mlx5_0"


def lacking(*capabilities):
    return pytest.mark.emulator(
        arguments=[word for name in capabilities for word in ("--set", f"{name}=0")])


def steps(*pairs):
    return [{"method": method, "params": params} for method, params in pairs]


# A step that the planner passes and the device refuses: there is no GID at that index.
FAILING_STEP = ("qp.create", {"pd": "pd", "send_cq": "cq", "gid_index": 200})
TO_INIT = {"qp_state": "init", "port_num": 1, "pkey_index": 0, "qp_access_flags": []}


def plant(client):
    """A root with leaves "a" and "b", and what QPs need."""
    client.call("sched_node.create", device=DEVICE, name="root")
    client.call("sched_leaf.create", parent="root", name="a", bw_share=7)
    client.call("sched_leaf.create", parent="root", name="b", bw_share=3, max_avg_bw=4096)
    client.call("pd.create", device=DEVICE, name="pd")
    client.call("cq.create", device=DEVICE, name="cq", cqe=16)
    return client


@pytest.fixture
def tree(emulator, client):
    return plant(client)


def new_qp(client, name="q", **params):
    return client.call("qp.create", pd="pd", send_cq="cq", name=name, **params)


def connected_qp(client, name="q", **params):
    return client.call("qp.connect", id=name, remote=new_qp(client, name, **params)["endpoint"])


def leaves(emulator):
    """(bw_share, max_avg_bw, QP numbers) of each leaf on the device."""
    return [(leaf["bw_share"], leaf["max_avg_bw"], leaf["qps"])
            for leaf in emulator.objects("sched_element") if leaf["element_type"] == "leaf"]


def test_a_tree_built_with_rdmactl_reaches_the_device_and_follows_a_change(emulator, daemon):
    for line in ("sched-node create root --device mlx5_0",
                 "sched-leaf create storage --parent root --bw-share 70",
                 "sched-leaf create backup --parent root --bw-share 30 --max-avg-bw 4096Mbit",
                 "pd create pd --device mlx5_0", "cq create cq --device mlx5_0 --cqe 16",
                 "qp create x --pd pd --send-cq cq", "qp create y --pd pd --send-cq cq",
                 "qp connect x --peer y", "qp connect y --peer x",
                 "qp set-sched x --requestor storage --responder storage",
                 "qp set-sched y --requestor backup"):
        daemon.ctl(*line.split())
    x, y = (daemon.ctl_json("qp", "get", name) for name in "xy")
    assert leaves(emulator) == [(70, 0, [x["qp_num"]]), (30, 4096, [y["qp_num"]])]

    storage, backup = daemon.ctl("qos").stdout.splitlines()[2:]
    assert "storage" in storage and "70%" in storage and storage.endswith(f"{x['id']} (x)")
    assert "30%" in backup and "4096 Mbit/s" in backup and backup.endswith(f"{y['id']} (y)")

    daemon.ctl("sched-leaf", "modify", "backup", "--bw-share", "10", "--max-avg-bw", "1Gbit")
    assert leaves(emulator) == [(70, 0, [x["qp_num"]]), (10, 1000, [y["qp_num"]])]
    storage, backup = daemon.ctl("qos", DEVICE).stdout.splitlines()[2:]
    assert "87.5%" in storage and "12.5%" in backup and "1000 Mbit/s" in backup


def test_qos_multiplies_shares_and_takes_the_lowest_cap_above_a_leaf(emulator, daemon, client):
    link = client.call("port.get", device=DEVICE)["rate_mbps"]
    client.call("sched_node.create", device=DEVICE, name="root")
    client.call("sched_node.create", parent="root", name="inner", bw_share=3, max_avg_bw=8000)
    client.call("sched_leaf.create", parent="root", name="plain")
    client.call("sched_leaf.create", parent="inner", name="loose", bw_share=1, max_avg_bw=9000)
    client.call("sched_leaf.create", parent="inner", name="tight", bw_share=3, max_avg_bw=500)
    client.call("sched_node.create", device="mlx5_1", name="other")

    def report(*arguments):
        return [(item["name"], item["share"], item["guaranteed_mbps"], item["effective_cap_mbps"])
                for item in daemon.ctl_json("qos", *arguments)["items"]]

    assert report("emu0") == [("root", 1, link, None), ("inner", 0.75, 8000, 8000),
                              ("loose", 0.1875, 2000, 8000), ("tight", 0.5625, 500, 500),
                              ("plain", 0.25, link // 4, None)]
    assert report()[-1] == ("other", 1, link, None)
    daemon.ctl("qos", "no_such_device", status=1)


def test_qos_says_so_when_there_is_no_tree(daemon):
    assert "No scheduling trees" in daemon.ctl("qos").stdout
    assert daemon.ctl_json("qos") == {"items": []}


@pytest.mark.parametrize("kind", ["sched_node", "sched_leaf"])
def test_modify_changes_only_what_it_is_given(emulator, tree, kind):
    def values():
        shown, held = tree.call(f"{kind}.get", id="e"), emulator.objects("sched_element")[-1]
        assert all(shown[key] == held[key] for key in ("bw_share", "max_avg_bw"))
        return held["bw_share"], held["max_avg_bw"]

    tree.call(f"{kind}.create", parent="root", name="e", bw_share=5)
    assert values() == (5, 0)
    tree.call(f"{kind}.modify", id="e", max_avg_bw="2Gbit", parent="root")
    assert values() == (5, 2000)
    emulator.inject("fail", DEVICE, "modify_sched_element", "--status", "3")
    tree.fails("EINVAL", f"{kind}.modify", id="e", bw_share=9)
    assert values() == (5, 2000)
    tree.call(f"{kind}.modify", id="e", max_avg_bw=0)
    assert values() == (5, 0)


def test_a_parent_cannot_be_changed(tree):
    tree.call("sched_node.create", parent="root", name="inner")
    tree.call("sched_node.create", device=DEVICE, name="second")
    for method, target in (("sched_leaf.modify", "a"), ("sched_node.modify", "second")):
        assert tree.fails("EINVAL", method, id=target, parent="inner").data["field"] == "parent"


def test_a_root_takes_no_values_but_zero(tree):
    error = tree.fails("EINVAL", "sched_node.create", device=DEVICE, bw_share=1)
    assert error.data["field"] == "bw_share"
    error = tree.fails("EINVAL", "sched_node.modify", id="root", max_avg_bw=1)
    assert error.data["field"] == "max_avg_bw"
    assert tree.call("sched_node.create", device=DEVICE, bw_share=0)["parent"] is None
    tree.call("sched_node.modify", id="root", bw_share=0, max_avg_bw=0)


def test_rollback_takes_back_a_value_that_was_absent(emulator, tree):
    error = tree.fails("EINVAL", "txn.run", steps=steps(
        ("sched_leaf.modify", {"id": "a", "max_avg_bw": 100}),
        ("sched_leaf.modify", {"id": "b", "bw_share": 1, "max_avg_bw": 0}), FAILING_STEP))
    assert error.data["step"] == 2
    assert emulator.objects("sched_element")[1]["modifications"] == 2
    assert leaves(emulator) == [(7, 0, []), (3, 4096, [])]
    assert tree.call("sched_leaf.get", id="a")["max_avg_bw"] == 0


def test_a_qp_depends_on_its_leaves_until_it_moves_or_leaves(emulator, tree):
    a, b = (leaf["id"] for leaf in tree.list("sched_leaf"))
    qpn = connected_qp(tree)["qp_num"]
    qp = tree.call("qp.set_sched", id="q", requestor="a", responder="b")
    assert (qp["requestor"], qp["responder"]) == (a, b) and {a, b} <= set(qp["uses"])
    assert leaves(emulator) == [(7, 0, [qpn]), (3, 4096, [qpn])]
    assert tree.fails("EBUSY", "sched_leaf.destroy", id="b").data["users"] == [qp["id"]]

    qp = tree.call("qp.set_sched", id="q", requestor="b")
    assert (qp["requestor"], qp["responder"]) == (b, None) and a not in qp["uses"]
    tree.call("sched_leaf.destroy", id="a")
    tree.call("qp.set_sched", id="q")
    assert leaves(emulator) == [(3, 4096, [])]
    tree.call("sched_leaf.destroy", id="b")


def test_a_cascade_takes_qps_then_leaves_then_nodes(emulator, tree):
    connected_qp(tree)
    tree.call("sched_node.create", parent="root", name="inner")
    tree.call("sched_leaf.create", parent="inner", name="deep")
    tree.call("qp.set_sched", id="q", requestor="deep")
    tree.fails("EBUSY", "sched_node.destroy", id="root")
    tree.call("sched_node.destroy", id="root", cascade=True)
    assert emulator.objects("sched_element") == emulator.objects("qp") == []


def test_a_failed_or_undone_move_leaves_the_qp_where_it_was(emulator, tree):
    qpn = connected_qp(tree)["qp_num"]
    before = tree.call("qp.set_sched", id="q", requestor="a")
    emulator.inject("fail", DEVICE, "rts2rts_qp")
    tree.fails("ENOMEM", "qp.set_sched", id="q", requestor="b")
    error = tree.fails("EINVAL", "txn.run", steps=steps(
        ("sched_leaf.create", {"parent": "root", "name": "new"}),
        ("qp.set_sched", {"id": "q", "requestor": "new", "responder": "b"}), FAILING_STEP))
    assert error.data["step"] == 2
    assert tree.call("qp.get", id="q") == before
    assert leaves(emulator) == [(7, 0, [qpn]), (3, 4096, [])]


def test_rollback_frees_a_leaf_from_a_new_qp_in_any_state(emulator, tree):
    error = tree.fails("EINVAL", "txn.run", steps=steps(
        ("qp.create", {"pd": "pd", "send_cq": "cq", "name": "q"}),
        ("sched_leaf.create", {"parent": "root", "name": "new"}),
        ("qp.modify", {"id": "q", **TO_INIT}),
        ("qp.set_sched", {"id": "q", "requestor": "new"}),
        ("qp.modify", {"id": "q", "qp_state": "err"}), FAILING_STEP))
    assert error.data["step"] == 5
    assert len(leaves(emulator)) == 2 and emulator.objects("qp") == []


def test_leaves_are_set_in_init_and_kept_through_connect(emulator, tree):
    qp = new_qp(tree)
    assert "init or rts" in tree.fails("EINVAL", "qp.set_sched", id="q", requestor="a").message
    tree.call("qp.modify", id="q", **TO_INIT)
    tree.call("qp.set_sched", id="q", requestor="a")
    tree.call("qp.connect", id="q", remote=qp["endpoint"])
    assert leaves(emulator)[0] == (7, 0, [qp["qp_num"]])

    assert tree.call("qp.modify", id="q", qp_state="reset")["requestor"] is None
    assert leaves(emulator)[0] == (7, 0, [])
    tree.call("sched_leaf.destroy", id="a")


def test_only_rc_has_a_responder(emulator, tree):
    qpn = connected_qp(tree, qp_type="uc")["qp_num"]
    assert tree.fails("EINVAL", "qp.set_sched", id="q", responder="a").data["field"] == "responder"
    tree.call("qp.set_sched", id="q", requestor="a")
    assert leaves(emulator)[0] == (7, 0, [qpn])


def test_a_raw_packet_qp_joins_a_leaf_in_rts_and_a_dc_qp_never(emulator, tree):
    qpn = new_qp(tree, qp_type="raw_packet")["qp_num"]
    tree.call("qp.modify", id="q", qp_state="init", port_num=1)
    assert "only in rts" in tree.fails("EINVAL", "qp.set_sched", id="q", requestor="a").message
    tree.call("qp.connect", id="q")
    tree.call("qp.set_sched", id="q", requestor="a")
    assert leaves(emulator)[0] == (7, 0, [qpn])

    new_qp(tree, "dc", qp_type="dci")
    assert "type dci" in tree.fails("EOPNOTSUPP", "qp.set_sched", id="dc", requestor="a").message


def test_a_leaf_must_share_the_context_and_outlive_the_qp(tree):
    tree.call("context.create", device=DEVICE, name="other")
    tree.call("sched_node.create", context="other", name="far")
    tree.call("sched_leaf.create", parent="far", name="far_leaf")
    tree.call("pd.create", device=DEVICE, name="kept_pd", persist=True)
    tree.call("cq.create", device=DEVICE, name="kept_cq", cqe=1, persist=True)
    tree.call("qp.create", pd="kept_pd", send_cq="kept_cq", name="q", persist=True)
    tree.call("qp.modify", id="q", **TO_INIT)
    for leaf, reason in (("far_leaf", "lies in"), ("a", "outlive")):
        assert reason in tree.fails("EINVAL", "qp.set_sched", id="q", requestor=leaf).message


@pytest.mark.root
def test_an_ordinary_user_may_schedule(emulator, daemon):
    client = plant(daemon.connect(users.FIRST_USER))
    qpn = connected_qp(client)["qp_num"]
    client.call("qp.set_sched", id="q", requestor="a")
    assert leaves(emulator)[0] == (7, 0, [qpn])


def test_a_tree_and_a_pacing_entry_can_be_destroyed_after_their_device(emulator, daemon, tree):
    connected_qp(tree)
    tree.call("qp.set_sched", id="q", requestor="a")
    tree.call("pp.create", device=DEVICE, rate_limit=1000, name="pace")
    tree.call("event.subscribe")
    emulator.inject("unplug", DEVICE)
    tree.event("device_removed")
    assert "lost" in daemon.ctl("qos").stdout
    tree.fails("ENODEV", "sched_leaf.modify", id="a", bw_share=1)
    tree.call("sched_node.destroy", id="root", cascade=True)
    tree.call("pp.destroy", id="pace")


def test_pacing_entries_reach_the_device_and_share_an_index(emulator, client):
    entry = {"device": DEVICE, "rate_limit": "2Gbit", "max_burst_sz": "64KiB",
             "typical_pkt_sz": 1500}
    first, second = client.call("pp.create", **entry), client.call("pp.create", **entry)
    own = client.call("pp.create", **entry, dedicated_index=True)
    assert first["index"] == second["index"] != own["index"]
    assert [(pp["index"], pp["rate_limit"], pp["max_burst_sz"], pp["typical_pkt_sz"])
            for pp in emulator.objects("pp")] == [
                (pp["index"], 2_000_000, 65536, 1500) for pp in (first, second, own)]
    client.call("pp.destroy", id=second["id"])
    assert [pp["handle"] for pp in emulator.objects("pp")] == [first["handle"], own["handle"]]


@pytest.mark.parametrize("field, value", [("rate_limit", 0), ("rate_limit", 2**32 - 1),
                                          ("max_burst_sz", 2**32), ("typical_pkt_sz", 2**16)])
def test_pacing_out_of_range_is_refused(emulator, client, field, value):
    error = client.fails("EINVAL", "pp.create", device=DEVICE, **{"rate_limit": 1, field: value})
    assert error.data["field"] == field


def test_a_rate_limit_reaches_the_device_and_can_be_lifted(emulator, tree):
    def held():
        (qp,) = emulator.objects("qp")
        return qp["rate_limit"], qp["max_burst_sz"], qp["typical_pkt_sz"]

    new_qp(tree, qp_type="raw_packet")
    assert "only in rts" in tree.fails("EINVAL", "qp.set_rate_limit", id="q", rate_limit=1).message
    tree.call("qp.connect", id="q")
    tree.call("qp.set_rate_limit", id="q", rate_limit="2Gbit", max_burst_sz="8KiB",
              typical_pkt_sz=900)
    assert held() == (2_000_000, 8192, 900)
    error = tree.fails("EINVAL", "qp.set_rate_limit", id="q", rate_limit=2**32 - 1)
    assert error.data["limit"] == "qp_rate_limit_max"
    tree.call("qp.set_rate_limit", id="q", rate_limit=0)
    assert held() == (0, 0, 0)


def test_a_rate_limit_names_the_qp_type_that_cannot_have_one(tree):
    connected_qp(tree)
    error = tree.fails("EOPNOTSUPP", "qp.set_rate_limit", id="q", rate_limit=1000)
    assert "packet pacing on QPs of type rc" in error.message
    error = tree.fails("EINVAL", "qp.set_rate_limit", id="q", rate_limit=0, max_burst_sz=1)
    assert error.data["field"] == "max_burst_sz"


@pytest.mark.parametrize("field", [pytest.param("bw_share", marks=lacking("sched_bw_share")),
                                   pytest.param("max_avg_bw", marks=lacking("sched_rate_limit"))])
def test_the_missing_one_of_two_values_is_named(emulator, client, field):
    client.call("sched_node.create", device=DEVICE, name="root")
    client.call("sched_leaf.create", parent="root", name="a")
    for method, target in (("create", {"parent": "root"}), ("modify", {"id": "a"})):
        error = client.fails("EOPNOTSUPP", f"sched_leaf.{method}", **target, bw_share=1,
                             max_avg_bw=1)
        assert field in error.message and error.data["field"] == field


@pytest.mark.parametrize("why", [
    pytest.param("minimal", marks=pytest.mark.emulator(profile="minimal")),
    pytest.param("no-devx", marks=lacking("devx", "packet_pacing")),
    pytest.param("other-vendor", marks=pytest.mark.soft_roce)])
def test_a_device_without_qos_names_what_it_lacks(device, client, why):
    client.call("pd.create", device=device, name="pd")
    client.call("cq.create", device=device, name="cq", cqe=1)
    connected_qp(client)
    for method, params, feature in (
            ("sched_node.create", {"device": device}, "transmit scheduling"),
            ("qp.set_sched", {"id": "q"}, "transmit scheduling"),
            ("pp.create", {"device": device, "rate_limit": 1000}, "packet pacing"),
            ("qp.set_rate_limit", {"id": "q", "rate_limit": 1000}, "packet pacing")):
        error = client.fails("EOPNOTSUPP", method, **params)
        assert f"{device} does not support {feature}" in error.message
