# SPDX-License-Identifier: MIT
"""process.list, rdmactl ps, top's pane and the metrics by workload."""

import os
import re

import pytest

from harness import users
from harness.attacher import Worker
from harness.processes import amounts_by_iproute2, amounts_of, item_of, rdma
from harness.programs import run, wait_for
from harness.verbs import Peer

MIB = 2**20
on_the_emulator = pytest.mark.emulator


def test_threads_belong_to_their_process_and_traffic_shows(backend, daemon, client, hold):
    holder = hold(2)
    assert amounts_of(item_of(client, holder.pid)) == amounts_by_iproute2(backend)[holder.pid] == {
        "qps": 2, "cqs": 1, "mrs": 1, "registered_bytes": MIB}

    def owners():
        return [qp.get("pid") for qp in rdma(backend, "resource", "show", "qp") if "pdn" in qp]

    holder.do("thread", "orphan")
    wait_for(lambda: None in owners(), "the thread to end")
    assert len(set(owners())) == 3
    holder.do(f"connect {client.call('gid.select', device=backend.device)['index']}")
    still = wait_for(lambda: (item := item_of(client, holder.pid))["moving"] is False and item,
                     "two readings")
    assert (still["command"], still["device"], still["qps"]) == ("holder", backend.device, 4)
    assert {state: count for state, count in still["qp_states"].items() if count} == {
        "init": 3, "rts": 1}
    (connected,) = (qp for qp in still["qp_list"] if qp["qp_state"] == "rts")
    assert (connected["dest_qp_num"], connected["qp_type"]) == (connected["qp_num"], "rc")

    holder.do("write")
    moved = item_of(client, holder.pid)
    assert moved["moving"] is True
    assert [qp["qp_num"] for qp in moved["qp_list"] if qp["moving"]] == [connected["qp_num"]]
    wait_for(lambda: item_of(client, holder.pid)["moving"] is False, "the QP to stand still")


@on_the_emulator
def test_a_dump_of_many_messages_agrees_with_iproute2(backend, client, hold):
    holders = [hold(300), hold(1), hold(2, device="mlx5_1")]
    listed = client.call("process.list")
    assert {item["pid"]: amounts_of(item) for item in listed["items"]} == \
        amounts_by_iproute2(backend)
    assert [(total["processes"], total["qps"]) for total in listed["totals"]] == [(2, 301), (1, 2)]
    assert [device["qp"] for device in rdma(backend, "resource")] == [301, 2]
    assert len(item_of(client, holders[0].pid)["qp_list"]) == 300
    assert [item["pid"] for item in client.call("process.list", device="emu1")["items"]] == [
        holders[2].pid]
    client.fails("ENOENT", "process.list", device="none")


@on_the_emulator
def test_iproute2_finds_devices_links_and_single_objects(backend, hold):
    holder = hold(1)
    backend.inject("port-down", "mlx5_1")
    assert [(link["ifname"], link["state"], link["netdev"]) for link in rdma(backend, "link")] == [
        ("mlx5_0", "ACTIVE", "emu0"), ("mlx5_1", "DOWN", "emu1")]
    (qp,) = backend.objects("qp")
    (shown,) = rdma(backend, "resource", "show", "qp", "link", "mlx5_0/1", "lqpn", qp["qp_num"])
    assert (shown["pid"], shown["comm"], shown["state"]) == (holder.pid, "holder", "INIT")
    for kind in ("pd", "ctx"):
        assert [entry["pid"] for entry in rdma(backend, "resource", "show", kind)] == [holder.pid]
    backend.inject("unplug", "mlx5_1")
    assert [device["ifname"] for device in rdma(backend, "dev")] == ["mlx5_0"]


@on_the_emulator
def test_an_attacher_has_its_own_qps_and_the_daemon_the_region(backend, daemon, client):
    client.call("region.create", name="r", size=MIB, devices=[backend.device])
    Peer(client, backend.device)
    with Worker({**backend.env, "RDMAD_SOCKET": str(daemon.socket)}) as worker:
        worker.new_qp()
        worker.new_qp("thread-qp")
        wait_for(lambda: any("pid" not in qp for qp in rdma(backend, "resource", "show", "qp")),
                 "the thread to end")
        assert worker.is_shared
        assert item_of(client, worker.pid)["qps"] == 2
        assert item_of(client, daemon.pid)["qps"] == 1


@on_the_emulator
@pytest.mark.root
def test_others_see_their_own_processes_and_the_totals(daemon, hold):
    people = (users.FIRST_USER, users.SECOND_USER, users.OBSERVER)
    holders = {user: hold(1, user=user) for user in people}
    everybody = sorted([hold(1).pid, *(holder.pid for holder in holders.values())])

    def seen_by(*arguments, **options):
        listed = daemon.connect(*arguments, **options).call("process.list")
        assert (listed["totals"][0]["processes"], listed["totals"][0]["qps"]) == (4, 4)
        return [item["pid"] for item in listed["items"]]

    assert seen_by(users.ADMIN) == everybody
    assert [seen_by(user) for user in people] == [[holders[user].pid] for user in people]
    assert seen_by(capped=True) == []
    assert daemon.connect(users.FIRST_USER).call(
        "process.list", pid=holders[users.SECOND_USER].pid)["items"] == []
    assert sorted(group["user"] for group in daemon.ctl_json("ps", "--by", "user")["items"]) == \
        sorted(["root", *(user.name for user in people)])


@on_the_emulator
def test_the_command_lists_adds_up_and_details(daemon, hold):
    assert daemon.ctl("ps").stdout.startswith("No processes to list.")
    first, second = hold(2), hold(1, device="mlx5_1")
    first.do("connect 3")
    text = daemon.ctl("ps").stdout
    assert re.search(rf"(?m)^ *{first.pid} .* holder .*mlx5_0 +2 +1 init, 1 rts +1 +1 +1 MiB +no$",
                     text), text
    assert "mlx5_1, in all, with 1 process: 1 QP, 1 CQ and 1 MR of 1 MiB." in text
    assert "DevX" in text
    for by in ("job", "user"):
        (group,) = daemon.ctl_json("ps", "--by", by)["items"]
        assert (group["pids"], group["devices"]) == ([first.pid, second.pid], ["mlx5_0", "mlx5_1"])
        assert amounts_of(group) == {"qps": 3, "cqs": 2, "mrs": 2, "registered_bytes": 2 * MIB}
        assert re.search(r" 2 +3 +2 +2 +2 MiB +no +mlx5_0,mlx5_1\n",
                         daemon.ctl("ps", "--by", by).stdout)
    detail = daemon.ctl("ps", first.pid).stdout
    assert re.search(r"retransmissions: +-\n", detail) and "auto pid on" in detail
    assert len(re.findall(r"(?m)^ +\d+ +1 +rc +(init|rts) ", detail)) == 2
    assert "uses no RDMA device" in daemon.ctl("ps", os.getpid(), status=1).stderr
    daemon.ctl("ps", "--by", "colour", status=2)


@on_the_emulator
def test_top_has_a_pane_with_no_rate_that_it_cannot_know(daemon, hold):
    holder = hold(3)
    text = daemon.ctl("top", "--count", 1, "--interval", 0.01).stdout
    assert re.search(rf"(?m)^ *{holder.pid} +holder .* mlx5_0 +3 +no +- +-$", text), text
    assert "unless its driver counts" in text and max(map(len, text.splitlines())) <= 80
    rows = daemon.ctl_json("top", "--count", 1, "--interval", 0.01)
    assert [[item["pid"] for item in row["processes"]] for row in rows] == [[holder.pid], []]


@on_the_emulator
def test_a_process_name_stays_text(backend, daemon, client, hold):
    holder = hold(1)
    holder.do("name \x1b[2J\"\\\udcff\r")
    assert item_of(client, holder.pid)["command"] == "\x1b[2J\"\\\ufffd\r"
    client.call("event.subscribe", types=["port_err"])
    backend.port_down()
    client.event("port_err")
    for words in (["ps"], ["ps", holder.pid], ["events"], ["port", "health"],
                  ["top", "--count", 1, "--interval", 0.01]):
        text = daemon.ctl(*words).stdout
        assert "\\x1b[2J" in text and "\x1b" not in text
    assert "It hit \\x1b[2J" in daemon.log and "\x1b" not in daemon.log


@on_the_emulator
def test_a_device_that_cannot_be_read_hides_no_other(backend, start_daemon, hold):
    daemon = start_daemon({"health": {"read_timeout_ms": 1500}})
    other = hold(1, device="mlx5_1")
    backend.inject("fail", "mlx5_0", "list_qps", "--errno", "EIO")
    result = daemon.ctl("ps", status=1)
    assert str(other.pid) in result.stdout and "mlx5_0: The kernel cannot list" in result.stderr

    backend.inject("stall", "mlx5_0", "list_qps")
    waiting = daemon.connect()
    waiting.start("process.list", device="mlx5_0")
    wait_for(lambda: backend.dump()["devices"][0]["faults"][1]["fired"], "the stall")
    daemon.connect().call("daemon.ping")
    assert "in time" in waiting.finish()["problems"][0]["problem"]
    backend.inject("release", "mlx5_0")
    wait_for(lambda: not waiting.call("process.list")["problems"], "the device to answer")


def samples(client, name):
    text = client.call("daemon.metrics")["text"]
    return {labels: int(value) for labels, value in
            re.findall(rf"(?m)^rdmad_{name}\{{(.*)\}} (\d+)$", text)}


@on_the_emulator
def test_only_counters_of_one_process_are_shown(backend, start_daemon, hold):
    client = start_daemon({"processes": {"metrics": True}}).connect()

    def bind_by(criterion):
        run("rdma", "statistic", "qp", "set", "link", "mlx5_0/1", "auto", criterion, "on",
            env=backend.env)

    bind_by("type")
    with hold(1) as first, hold(1):
        assert len(rdma(backend, "statistic", "qp", "show")) == 1
        assert item_of(client, first.pid)["retransmissions"] is None
        assert samples(client, "workload_retransmissions") == {}
    bind_by("pid")
    unlucky, lucky = hold(2), hold(1)
    unlucky.do("connect 3")
    backend.port_down()
    unlucky.do("write")
    item = item_of(client, unlucky.pid)
    assert (item["retransmissions"], item["errors"], item["xmit_bytes"]) == ("3", "1", None)
    assert item["counters"]["local_ack_timeout_err"] == "3"
    assert "no bytes" in item["counters_problem"]
    assert item_of(client, lucky.pid)["retransmissions"] == "0"
    wait_for(lambda: list(samples(client, "workload_retransmissions").values()) == [3], "a scrape")
    assert samples(client, "workload_sent_bytes") == {}


@on_the_emulator
def test_metrics_by_workload_are_off_unless_asked_for_and_bounded(daemon, client, hold):
    hold(2), hold(3)
    assert "workload" not in client.call("daemon.metrics")["text"]
    daemon.write_settings({"processes": {"metrics": True}})
    daemon.reload()
    ((labels, qps),) = wait_for(lambda: samples(client, "workload_qps"), "a scrape").items()
    assert qps == 5 and "other" not in labels
    assert list(samples(client, "workload_registered_bytes").values()) == [2 * MIB]
    daemon.write_settings({"processes": {"metrics": True, "max_workloads": 0}})
    daemon.reload()
    assert samples(client, "workload_qps") == {
        'device="mlx5_0",workload_type="other",workload=""': 5}
    assert samples(client, "workloads_omitted")['device="mlx5_0"'] == 1


@on_the_emulator
def test_a_daemon_that_nobody_asks_dumps_nothing(backend, start_daemon, hold):
    def dumps():
        return sum(device["resource_dumps"] for device in backend.dump()["devices"])

    def pass_time():
        """Twenty of the daemon's own polls, each as long as the watch's interval."""
        seen, last_poll = set(), {"device": "mlx5_0", "cached": True}
        wait_for(lambda: seen.add(client.call("port.counters", **last_poll)["time"])
                 or len(seen) > 20, "the polls")

    client = start_daemon({"processes": {"watch_interval_ms": 10},
                           "health": {"poll_interval_ms": 10}}).connect()
    hold(1)
    client.call("daemon.metrics")
    client.call("event.subscribe", types=["port_err"])
    pass_time()
    assert dumps() == 0
    client.call("event.subscribe")
    wait_for(lambda: dumps() > 4, "the watch")
    client.call("event.unsubscribe")
    client.call("process.list")
    before = dumps()
    pass_time()
    assert dumps() == before
