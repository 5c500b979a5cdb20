# SPDX-License-Identifier: MIT
"""port.counters and rdmactl top."""

import json
import shutil
import subprocess
import time

import pytest

from harness.ports import NO_POLL, counting_opens, device_folder, health, put, stalled_counter
from harness.programs import program, wait_for
from harness.users import OBSERVER
from harness.verbs import connected_pair


def counters(client, device="mlx5_0"):
    return client.call("port.counters", device=device)


def test_traffic_is_counted(client, device):
    near, far = connected_pair(client, device)
    before = counters(client, device)
    assert near.send_to(far, b"x" * 4000) == b"x" * 4000
    for name in ("rcv_packets", "xmit_packets"):
        wait_for(lambda: int(counters(client, device)[name]) > int(before[name]), name)
    assert before["errors"] and not before["unreadable"] and not before["saturated"]
    assert "lifespan" not in before["counters"]


@pytest.mark.emulator(arguments=["--set", "active_width=16"])
def test_data_counters_are_words_of_four_bytes_on_any_width(emulator, client):
    assert client.call("port.get", device="mlx5_0")["lanes"] == 2
    put(emulator, "counters/port_rcv_data", 1000)
    put(emulator, "counters/port_xmit_data", 2**60 + 1)
    result = counters(client)
    assert result["counters"]["port_rcv_data"] == "1000"
    assert result["rcv_bytes"] == result["counters"]["rcv_bytes"] == "4000"
    assert result["xmit_bytes"] == result["counters"]["xmit_bytes"] == str(2**62 + 4)


def test_a_bad_counter_spoils_no_other(emulator, daemon, client):
    put(emulator, "counters/port_rcv_data", "N/A (no PMA)")
    put(emulator, "counters/link_downed", 255)
    put(emulator, "counters/symbol_error", 255)  # it has 16 bits
    put(emulator, "counters/port_xmit_data", 2**32 - 1)
    put(emulator, "hw_counters/out_of_buffer", 2**64)
    put(emulator, "hw_counters/duplicate_request", -1)
    (device_folder(emulator) / "ports/1/counters/refused").mkdir()

    result = counters(client)
    unreadable = {"port_rcv_data", "out_of_buffer", "duplicate_request", "refused"}
    assert set(result["unreadable"]) == unreadable
    assert "N/A (no PMA)" in result["unreadable"]["port_rcv_data"]
    assert "Is a directory" in result["unreadable"]["refused"]
    assert result["saturated"] == ["link_downed", "port_xmit_data"]
    assert {name for name, value in result["counters"].items() if value is None} == (
        unreadable | {"rcv_bytes", "xmit_bytes"})
    assert result["counters"]["link_downed"] == result["counters"]["symbol_error"] == "255"

    table = daemon.ctl("port", "counters", "mlx5_0").stdout
    rows = {line.split()[0]: line for line in table.splitlines()}
    assert "no PMA" in rows["port_rcv_data"] and "full" in rows["link_downed"]


def test_a_counter_that_goes_back_is_marked_as_reset(emulator, start_daemon):
    client = start_daemon({"health": NO_POLL}).connect()
    put(emulator, "counters/symbol_error", 9)
    assert counters(client)["reset"] == {}
    put(emulator, "counters/symbol_error", 2)
    result = counters(client)
    assert result["reset"] == {"symbol_error": result["time"]}


def test_a_drivers_own_names_are_understood_and_kept_apart(emulator, client):
    (device_folder(emulator) / "ports/1/counters/port_rcv_data").unlink()
    put(emulator, "hw_counters/rx_bytes", 77)
    put(emulator, "hw_counters/link_downed", 255)
    put(emulator, 'hw_counters/odd "name"', 5)
    result = counters(client)
    assert result["rcv_bytes"] == "77" and result["saturated"] == []
    assert {"link_downed": "0", "hw_link_downed": "255",
            "odd__name_": "5"}.items() <= result["counters"].items()


@pytest.mark.parametrize("errors, others", [
    ("req_transport_retries_exceeded roce_adp_retrans", "req_rnr_retries_exceeded np_cnp_sent"),
    ("retrans_pkts rx_drops unresponsive_remote_events", "retrans_bytes rdma_read_wr_err"),
    ("seq_err_naks_rcvd to_retransmits rx_roce_discards", "rnr_naks_rcvd remote_access_err"),
    ("RetransSegs ip4InDiscards CRC_errors", "cnpSent InSegs"),
    ("req_rx_pkt_seq_err tx_rdma_ack_timeout", "req_rx_cqe_flush rx_rdma_ecn_pkts"),
    ("tx_bps_limit_drop_cnt hw_rx_pps_limit_drop_cnt", "tx_reqs_cnt"),
    ("RcTimeOut RcResend", "RnrNak RcAcks"),
    ("completer_retry_err", "rcvd_rnr_err ack_deferred"),
], ids="mlx5 efa bnxt_re irdma ionic erdma hfi1 rxe".split())
def test_each_drivers_losses_are_errors_and_nothing_else_is(emulator, client, errors, others):
    for value in (3, 187):
        for name in f"{errors} {others}".split():
            put(emulator, f"hw_counters/{name}".replace("CRC_", "CRC "), value)
        rising = health(client)["rising_errors"]
    assert {entry["counter"] for entry in rising} == set(errors.split())


@pytest.mark.parametrize("names", [
    ["rx_bytes tx_bytes rx_pkts tx_pkts"],
    ["rcvd_bytes sent_bytes rcvd_pkts sent_pkts"],
    ["rx_bytes_cnt tx_bytes_cnt rx_packets_cnt tx_packets_cnt"],
    ["hw_rx_bytes_cnt hw_tx_bytes_cnt hw_rx_packets_cnt hw_tx_packets_cnt"],
    [f"rx_rdma_{c}_bytes tx_rdma_{c}_bytes rx_rdma_{c}_pkts tx_rdma_{c}_pkts"
     for c in ("ucast", "mcast")],
    [f"{ip}InOctets {ip}OutOctets {ip}InPkts {ip}OutPkts" for ip in ("ip4", "ip6")],
], ids="efa rxe erdma vendors-erdma ionic irdma".split())
def test_traffic_is_found_under_each_drivers_names(emulator, client, names):
    shutil.rmtree(device_folder(emulator) / "ports/1/counters")
    for row in names:
        for value, name in enumerate(row.split(), 1):
            put(emulator, f"hw_counters/{name}", value)
    result = counters(client)
    assert [int(result[key]) for key in ("rcv_bytes", "xmit_bytes", "rcv_packets", "xmit_packets")
            ] == [value * len(names) for value in (1, 2, 3, 4)]


@pytest.mark.parametrize("name", ["refused", "symbol_error"])
def test_a_counter_that_fails_is_retried_with_back_off(emulator, start_daemon, name):
    folder = device_folder(emulator) / "ports/1/counters"
    (folder / "refused").mkdir()
    put(emulator, "counters/symbol_error", "N/A (no PMA)")
    with counting_opens(emulator, f"counters/{name}") as tries, \
            counting_opens(emulator, "counters/link_downed") as polls:
        began = time.monotonic()
        client = start_daemon({"health": {"poll_interval_ms": 20}}).connect()
        wait_for(lambda: polls() >= 30 and tries() >= 2, "a second try")
        assert tries() <= 1 + sum(time.monotonic() - began >= due for due in (1, 5, 21, 85))
    assert name in counters(client)["unreadable"]

    (folder / "refused").rmdir()
    put(emulator, f"counters/{name}", 5)
    client.call("port.reset_health", device="mlx5_0")
    assert counters(client)["counters"][name] == "5"


def test_callers_cannot_have_a_device_read_without_limit(emulator, start_daemon):
    daemon = start_daemon({"health": NO_POLL})
    clients = [daemon.connect() for _ in range(4)]
    with counting_opens(emulator, "counters/symbol_error") as opens:
        began = time.monotonic()
        for _ in range(45):
            for client in clients:
                client.start("port.counters", device="mlx5_0")
            latest = max(client.finish()["monotonic_us"] for client in clients)
        readings = opens()
        assert 45 <= readings <= 34 + 10 * (time.monotonic() - began)
        cached = clients[0].call("port.counters", device="mlx5_0", cached=True)
        assert (cached["monotonic_us"], opens()) == (latest, readings)


def test_unknown_devices_and_ports_are_refused(emulator, client):
    for method in ("port.counters", "port.health", "port.reset_health"):
        assert client.fails("ENOENT", method, device="nope").data["field"] == "device"
        assert client.fails("EINVAL", method, device="mlx5_0", port=2).data["field"] == "port"


def test_stalled_counters_hold_up_nothing_else(emulator, start_daemon):
    daemon = start_daemon({"health": {"read_timeout_ms": 1000}})
    client = daemon.connect()
    with stalled_counter(emulator):
        client.fails("ETIMEDOUT", "port.counters", device="mlx5_0")
        client.call("pd.create", device="mlx5_0")
        wait_for(lambda: 'rdmad_device_stalled{device="mlx5_1"} 0' in daemon.ctl("metrics").stdout,
                 "the other device")
        text = daemon.ctl("metrics").stdout
        assert 'rdmad_device_stalled{device="mlx5_0"} 1' in text
        assert 'received_bytes_total{device="mlx5_0"' not in text
        rows = daemon.ctl_json("top", "--count", 1, "--interval", 0.01)
        assert (rows[0]["state"], rows[0]["errors"]) == ("active", None)
    wait_for(lambda: not client.call("port.health")["items"][0]["stalled"], "the recovery")


def test_a_device_that_goes_during_a_read_fails_the_request(emulator, start_daemon):
    daemon = start_daemon({"health": {"read_timeout_ms": 3600000}})
    client = daemon.connect()
    with stalled_counter(emulator):
        client.start("port.counters", device="mlx5_0")
        daemon.connect().call("daemon.ping")
        emulator.inject("fatal", "mlx5_0")
        assert client.receive()["error"]["data"]["errno"] == "ENODEV"


@pytest.mark.root
def test_an_observer_may_read_but_not_reset(emulator, daemon):
    observer = daemon.connect(OBSERVER)
    assert counters(observer)["rcv_bytes"] == "0"
    assert "rdmad_up 1" in observer.call("daemon.metrics")["text"]
    observer.fails("EPERM", "port.reset_health", device="mlx5_0")


def test_top_shows_every_port(daemon, device):
    header, row, *_ = daemon.ctl("top", device, "--count", 1, "--interval", 0.01).stdout.split("\n")
    assert header.split()[:7] == ["DEVICE", "PORT", "STATE", "HEALTH", "RATE", "RX", "TX"]
    assert row.split()[:4] == [device, "1", "active", "healthy"]
    daemon.ctl("top", "--interval", 0, status=2)
    daemon.ctl("top", "--count", 0, status=2)
    daemon.ctl("top", "nope", status=1)


def test_top_follows_traffic_errors_resets_and_links(emulator, daemon):
    def frame_with(condition):
        def next_row():
            row = json.loads(top.stdout.readline())[0]
            return condition(row) and row

        return wait_for(next_row, "the frame")

    with subprocess.Popen([program("rdmactl"), "--socket", daemon.socket, "--json", "top",
                           "--interval", "0.05"], stdout=subprocess.PIPE) as top:
        try:
            assert frame_with(bool)["rcv_bytes_per_second"] == 0
            put(emulator, "counters/port_rcv_data", 250000)
            row = frame_with(lambda row: row["rcv_bytes_per_second"])
            assert row["rcv_bytes_per_second"] * row["interval_us"] / 1e6 == pytest.approx(1e6)
            put(emulator, "counters/port_rcv_data", 1)
            assert frame_with(lambda row: row["rcv_bytes_per_second"] != 0)[
                "rcv_bytes_per_second"] is None
            put(emulator, "counters/symbol_error", 7)
            row = frame_with(lambda row: row["errors"])
            assert (row["errors"], row["new_errors"]) == (7, {"symbol_error": 7})
            emulator.port_down()
            frame_with(lambda row: (row["state"], row["down_count"]) == ("down", 1))
            emulator.inject("unplug", "mlx5_0")
            frame_with(lambda row: row["status"] == "missing")
        finally:
            top.kill()
