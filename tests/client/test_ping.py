# SPDX-License-Identifier: MIT
"""rdmactl ping between the emulator's hosts. Each rail of a test may have a fault of its own."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness.doctor import emulated
from harness.paths import Report, command, environment, meddling_rsh, survey
from harness.programs import TIMEOUT, assert_no_report, program, run
from harness.users import OBSERVER


def ping(emulator, *words, **options):
    return survey(environment(emulator), "ping", *words, **options)


def fault_of(report, device, status):
    """Requires that status in both directions, and returns the first."""
    there, back = report.of(device)
    assert (there["status"], back["status"]) == (status, status), (there, back)
    return there


@emulated(hosts=2, devices=2)
def test_healthy_rails_pass_in_both_directions_and_leave_nothing_behind(emulator):
    report = ping(emulator, "host2")
    assert report.pairs == [("host1/mlx5_0", "host2/mlx5_0"), ("host2/mlx5_0", "host1/mlx5_0"),
                            ("host1/mlx5_1", "host2/mlx5_1"), ("host2/mlx5_1", "host1/mlx5_1")]
    for path in report.paths:
        assert set(path) == {"from", "to", "status", "rtt_us", "send_rtt_us", "retransmissions"}
        assert (path["status"], path["retransmissions"], path["to"]["port"]) == ("ok", 0, 1)
        assert path["rtt_us"] > 0 and path["send_rtt_us"] > 0
    emulator.wait_until(lambda: not emulator.dump()["contexts"], "the contexts to close")

    report = ping(emulator, "host2", "--bandwidth", "--device", "mlx5_1", "--flows", 1)
    assert [path["mbps"] > 0 for path in report.of("mlx5_1")] == [True, True]
    assert len(report.paths) == 2


@emulated(hosts=2, devices=8)
def test_each_fault_on_a_path_is_named(emulator):
    faults = {"mlx5_1": ["drop"], "mlx5_2": ["one-way"], "mlx5_3": ["mtu", 1500],
              "mlx5_4": ["loss", 2], "mlx5_5": ["flow-labels", 25], "mlx5_6": ["mtu", 100],
              "mlx5_7": ["loss", 30]}
    for device, fault in faults.items():
        emulator.inject("path", f"host1/{device}", f"host2/{device}", *fault)
    report = ping(emulator, "host2")
    assert fault_of(report, "mlx5_0", "ok")["retransmissions"] == 0
    assert fault_of(report, "mlx5_1", "no_path")["rtt_us"] is None
    assert "only from host2 mlx5_2/1 to host1" in fault_of(report, "mlx5_2", "one_way")["cause"]
    assert fault_of(report, "mlx5_3", "mtu_too_small")["mtu"] == 1024
    lossy = fault_of(report, "mlx5_4", "loss")
    assert 0.2 < lossy["loss_percent"] < 8 and lossy["retransmissions"] > 0
    assert "of 16 flow labels" in fault_of(report, "mlx5_5", "some_flows")["cause"]
    assert fault_of(report, "mlx5_6", "mtu_too_small")["mtu"] == 0
    assert fault_of(report, "mlx5_7", "loss")["loss_percent"] > 6
    assert report.culprits == []


@emulated("host2/mlx5_1:gids=none", "host2/mlx5_1:gid.3=fd00::2", "host2/mlx5_2:gid.1=none",
          "host2/mlx5_2:gid.3=none", "host2/mlx5_3:profile=ib", "host2/mlx5_4:port_up=0",
          "host2/mlx5_5:fabric=2", "host2/mlx5_6:active_mtu=1024", "mlx5_8:port_up=0",
          hosts=2, devices=9)
def test_roce_ports_that_do_not_match(emulator):
    emulator.inject("unplug", "host2/mlx5_7")
    report = ping(emulator, "host2", "--flows", 2)
    fault_of(report, "mlx5_0", "ok")
    assert "IPv6 GID fd00::2" in fault_of(report, "mlx5_1", "gid_families_differ")["cause"]
    assert "host2 mlx5_2/1 has a GID for RoCE v1" in fault_of(
        report, "mlx5_2", "gid_versions_differ")["cause"]
    fault_of(report, "mlx5_3", "protocols_differ")
    assert fault_of(report, "mlx5_4", "port_down")["cause"].startswith("host2 mlx5_4/1")
    assert "next hop" in fault_of(report, "mlx5_5", "no_path")["cause"]
    fault_of(report, "mlx5_6", "ok")
    assert fault_of(report, "mlx5_7", "no_counterpart")["to"] == {
        "host": "host2", "device": None, "port": None}
    fault_of(report, "mlx5_8", "port_down")


@emulated("host2/mlx5_1:pkey.0=0x8002", "mlx5_2:pkey.0=0x7fff", "host2/mlx5_3:pkey.0=0x7fff",
          "host2/mlx5_4:pkey.0=0x7fff", "host2/mlx5_4:pkey.2=0xffff",
          hosts=2, devices=6, profile="ib")
def test_infiniband_partitions_and_subnets(emulator):
    emulator.inject("subnet", "host2/mlx5_5", "fe80:0:0:1::")
    report = ping(emulator, "host2", "--flows", 2)
    assert "0xffff, and host2 mlx5_1/1 has the P_Key 0x8002" in fault_of(
        report, "mlx5_1", "pkeys_differ")["cause"]
    assert "limited member" in fault_of(report, "mlx5_2", "pkeys_differ")["cause"]
    assert "fe80::1:202" in fault_of(report, "mlx5_5", "subnets_differ")["cause"]
    for device in "mlx5_0", "mlx5_3", "mlx5_4":
        fault_of(report, device, "ok")


@emulated(hosts=2, devices=3)
def test_all_pairs_and_the_hosts_own_ports_find_the_bad_port(emulator):
    emulator.inject("path", "host1/mlx5_2", "all", "drop")
    culprits = [("port", "host1", "mlx5_2", "no_path")]
    report = ping(emulator, "host2", "--all-pairs", "--flows", 2)
    assert (len(set(report.pairs)), len(report.faulty), report.culprits) == (18, 6, culprits)

    report = ping(emulator, "--flows", 2)
    assert (len(set(report.pairs)), len(report.faulty), report.culprits) == (6, 4, culprits)
    assert ping(emulator, "--device", "mlx5_0").pairs == [("host1/mlx5_0", "host1/mlx5_0")]
    assert ping(emulator, "--all-pairs", "--device", "mlx5_0,mlx5_1").statuses == ["ok"] * 4


@emulated(hosts=2, profile="rails")
def test_the_ports_are_those_that_the_doctor_recommends_whatever_their_names(emulator, doctor):
    emulator.inject("rename", "host2/mlx5_0", "other_name")
    report = ping(emulator, "host2", "--flows", 1)
    recommended = doctor().environment["UCX_NET_DEVICES"].split(",")
    assert [f"{path['from']['device']}:1" for path in report.paths[::2]] == recommended
    assert report.statuses == ["ok"] * 16 and ("host1/mlx5_0", "host2/other_name") in report.pairs


@emulated("host1/mlx5_0:gid.3=none", "host1/mlx5_0:gid.6=198.18.0.1", hosts=2, devices=1)
@pytest.mark.parametrize("words, classes", [([], (106, 0)), (["--tos", 160], (160, 160))])
def test_the_gid_and_class_are_a_jobs_and_each_flow_has_its_label(emulator, words, classes):
    folder = Path(emulator.env["SYSFS_PATH"], "kernel/config/rdma_cm/mlx5_0/ports/1")
    folder.mkdir(parents=True)
    (folder / "default_roce_tos").write_text("106\n")
    for host in "host1", "host2":
        emulator.inject("stall", f"{host}/mlx5_0", "destroy_qp", "--count", 0)
    with subprocess.Popen(command("ping", "host2", *words), env=environment(emulator),
                          stdout=subprocess.DEVNULL) as process:
        def connected():
            qps = [qp for qp in emulator.objects("qp") if qp["qp_state"] == "rts"]
            return len(qps) == 36 and qps

        qps = emulator.wait_until(connected, "the QPs")
        for host in "host1", "host2":
            emulator.inject("clear", f"{host}/mlx5_0")
    assert process.returncode == 0
    assert {(qp["host"], qp["ah_attr"]["sgid_index"], qp["ah_attr"]["traffic_class"])
            for qp in qps} == {("host1", 6, classes[0]), ("host2", 3, classes[1])}
    assert len({qp["ah_attr"]["flow_label"] for qp in qps}) == 16


@emulated(hosts=2, devices=1)
def test_a_device_that_is_kept_from_the_cpu_is_not_called_lossy(emulator):
    """Each pause is longer than the timeout of a quick trial's QPs."""
    with subprocess.Popen(command("--json", "ping", "host2", "--flows", 4), text=True,
                          env=environment(emulator), stdout=subprocess.PIPE) as process:
        for _ in range(25):
            time.sleep(0.02)
            with emulator.suspended():
                time.sleep(0.1 if process.poll() is None else 0)
        output = process.communicate(timeout=TIMEOUT)[0]
    assert Report(output, process.returncode).statuses == ["ok", "ok"]


@emulated(hosts=2, devices=1)
@pytest.mark.parametrize("edit, status", [
    ("o['sent'] = [dict(acknowledged=0, gave_up=True)] * len(o['sent'])", "late_acks"),
    ("o['sent'] = [dict(acknowledged=0, gave_up=False)] * len(o['sent'])", "timeout"),
    ("o['rises'].update(retransmissions=9)", "ok"),
    ("o['rises'].update(gaps=40, retransmissions=9)", "loss"),
    ("o['rises'].update(gaps=40, retransmissions=9, packets=10 ** 9)", "ok")],
    ids=["late", "stalled", "timeouts", "gaps", "busy"])
def test_what_only_the_senders_completions_and_counters_show(emulator, edit, status):
    """The emulator cannot delay acknowledgements, or resend unasked, so its reports are changed."""
    rsh = meddling_rsh(emulator, f"for o in outcomes:\n if {edit[2:edit.index(']')]} in o: {edit}")
    report = survey(environment(emulator), "mesh", "host[1-2]", "--flows", 1, "--rsh", rsh)
    assert report.statuses == [status, status]
    assert (report.paths[1]["retransmissions"] is None) == ("packets" in edit)


@emulated(hosts=2, devices=1)
@pytest.mark.parametrize("stops, status", [
    ([0], "some_flows"), ([2], "mtu_too_small"), ([0, 20, 30], "loss"), ([2, 20, 30], "loss"),
    ([0, 20], "ok"), ([2, 20], "ok")])
def test_a_flow_that_heavy_loss_stopped_early_is_no_dead_link_or_mtu(emulator, stops, status):
    """In two trials the first flows stop after so many probes. A third finds the path healthy."""
    rsh = meddling_rsh(emulator, f"""for o in outcomes:
 trials = globals().get('trials', 0) + ('offer' in o)
 for qp in range(4 * len({stops}) if trials < 3 else 0):
  count = {stops}[qp // 4]
  if qp < len(o.get('sent', [])): o['sent'][qp].update(acknowledged=count, gave_up=True)
  if qp < len(o.get('arrived', [])): o['arrived'][qp] = count""")
    report = survey(environment(emulator), "mesh", "host[1-2]", "--flows", 1, "--rsh", rsh)
    assert report.statuses == [status, status]


@emulated(hosts=2, devices=2)
def test_loss_is_found_on_busy_ports_and_without_counters(emulator):
    emulator.inject("path", "host1", "host2", "loss", 2)
    for host in "host1", "host2":
        port = Path(emulator.host_env(host)["SYSFS_PATH"], "class/infiniband/mlx5_1/ports/1")
        shutil.rmtree(port / "hw_counters")
    rsh = meddling_rsh(emulator, "[o.get('rises', {}).update(packets=10 ** 9) for o in outcomes]")
    report = survey(environment(emulator), "mesh", "host[1-2]", "--rsh", rsh)
    assert [(path["status"], path["retransmissions"]) for path in report.paths] == [
        ("loss", None)] * 4


@emulated(hosts=2, devices=3)
def test_a_device_that_refuses_is_its_own_fault(emulator):
    emulator.inject("fail", "host2/mlx5_1", "reg_mr", "--count", 0)
    emulator.inject("fail", "host1/mlx5_2", "open", "--count", 0)
    report = ping(emulator, "host2", "--flows", 1)
    fault_of(report, "mlx5_0", "ok")
    assert "Cannot register memory" in fault_of(report, "mlx5_1", "port_unusable")["cause"]
    assert sorted(report.culprits) == [("port", "host1", "mlx5_2", "port_unusable"),
                                       ("port", "host2", "mlx5_1", "port_unusable")]

    report = ping(emulator, "host2", "--far-device", "mlx5_9")
    assert (report.hosts, report.paths) == ({"host1": "ok", "host2": "no_rail"}, [])
    assert "no device called mlx5_9" in report.json["hosts"][1]["cause"]


@emulated(hosts=2, devices=1)
@pytest.mark.parametrize("edit, complaint", [
    ("outcomes.clear()", "number of paths"),
    ("[o.pop('arrived', 0) for o in outcomes]", "number of QPs"),
    ("[r.update(mtu=1 << 20) for r in message.get('rails', {}).get('rails', [])]", "mtu")])
def test_what_the_other_side_sends_is_checked(emulator, edit, complaint):
    result = run(*command("ping", "host2", "--flows", 1, "--rsh", meddling_rsh(emulator, edit)),
                 env=environment(emulator), status=3)
    assert "host2" in result.stderr and complaint in result.stderr and result.stdout == ""


@emulated(hosts=2, devices=1)
def test_the_far_side_checks_its_orders_and_its_words_stay_text(emulator):
    for order in {"action": "send", "orders": [{"slot": 0}]}, {"action": "open", "orders": [
            {"slot": 0, "plan": {"flows": 1, "probes": 1, "round_trips": 1, "timeout_ms": 1,
                                 "side": 0, "rail": 1,
                                 "far_rail": {"device": "a", "port": 1, "protocol": "roce"}}}]}:
        with subprocess.Popen(command("peer", "ping"), env=environment(emulator), text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as far:
            print('{"rail_choice": {}}', json.dumps({"step": order}), sep="\n", file=far.stdin,
                  flush=True)
            output = far.stdout.read()
        assert_no_report(output)
        assert "not ready" in output.splitlines()[-1]

    rsh = meddling_rsh(emulator, "[r.update(device='a\\x1b[2J', problem='b\\x1b[2J', "
                                 "is_missed=True) "
                                 "for r in message.get('rails', {}).get('rails', [])]")
    output = run(*command("ping", "host2", "--rsh", rsh), env=environment(emulator),
                 status=1).stdout
    assert "\x1b" not in output and r"a\x1b[2J/1: b\x1b[2J" in output


@pytest.mark.root
@emulated(hosts=2, devices=1)
def test_it_needs_no_root(emulator, new_folder):
    folder = new_folder()
    for name in "rdmactl", "rdmad-emu":
        shutil.copy(program(name), folder)
    result = run("rdmactl", "--json", "ping", "host2", "--rsh", "rdmad-emu rsh", cwd=folder,
                 env={**emulator.env, "PATH": f"{folder}:/usr/bin"}, **OBSERVER.popen_options)
    assert Report(result.stdout, 0).statuses == ["ok", "ok"]


@pytest.mark.parametrize("words, complaint", [
    (["ping", "a,b"], "one host"), (["ping", "a;b"], "HOST"), (["ping", "--tos", 256], "255"),
    (["ping", "--flows", 0], "64"), (["ping", "--device", "a/b"], "DEVICE/PORT"),
    (["ping", "--far-device", "a"], "needs a host"), (["mesh", "a"], "two hosts"),
    (["mesh", "a[2-"], "list"), (["mesh"], "HOSTS")])
def test_wrong_usage(words, complaint):
    assert complaint in run(*command(*words), env={"RDMAD_RSH": "false"}, status=2).stderr
