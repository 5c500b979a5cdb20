#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Measures the daemon beside a reference for each row. scripts/bench runs this on the emulator."""

import argparse
import contextlib
import dataclasses
import functools
import ipaddress
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import million
import pulling
import spread
from floods import FLOODS, MEMBER, furnish
from hosts import CARDS, VFS, doctor_on, scrape_on, sriov_host
from loading import load_and_copy
from paths import cluster
from placement import on_one_core
from rig import DEVICE, Client, Rig, Row, Sample, Server, message
from stock import poll_seconds, send_seconds, write_seconds

PING = message("daemon.ping")
PD_CYCLE = (message("pd.create", device=DEVICE, name="p"), message("pd.destroy", id="p"))
MIB = 1 << 20
RESCAN_SECONDS = 5
ADDRESS_SPACE = 2_000_000 * 1024  # as after "ulimit -v 2000000"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.2f} us"


def report(name: str, ours: str, reference: str, figure: str, goal: str, holds: bool) -> None:
    print(Row(name, ours, reference, figure, goal, holds), flush=True)


def compare_times(rig: Rig, name: str, ours: Sample, reference: Sample, most: float) -> None:
    mine, theirs, ratio = rig.by_turns(ours, reference)
    report(name, duration(mine), duration(theirs), f"{ratio:.2f}", f"time at most {most:g}",
           ratio <= most)


def compare_rates(rig: Rig, name: str, ours: Sample, reference: Sample, least: float) -> None:
    mine, theirs, ratio = rig.by_turns(ours, reference)
    report(name, duration(mine), duration(theirs), f"{1 / ratio:.2f}", f"rate at least {least:g}",
           1 / ratio >= least)


def compare_placed(rig: Rig, name: str, ours: Sample, reference: Sample, goal: float,
                   is_rate: bool = False) -> None:
    """The verdict goes by the worse of two placements: free, and all on one core."""
    def metered() -> float:
        rig.cpu_seconds.clear()
        seconds = ours()
        cpu.extend(rig.cpu_seconds)
        return seconds

    outcomes = []
    for label, placement in ("free", contextlib.nullcontext()), ("one core", on_one_core()):
        cpu: list[float] = []
        with placement:
            mine, theirs, ratio = rig.by_turns(metered, reference)
        outcomes.append((ratio, label, mine, theirs, statistics.median(cpu)))
    ratio, label, mine, theirs, each = max(outcomes)
    shown = 1 / ratio if is_rate else ratio
    report(name, duration(mine), duration(theirs), f"{shown:.2f}",
           f"rate at least {goal:g}" if is_rate else f"time at most {goal:g}",
           shown >= goal if is_rate else shown <= goal)
    better, other = min(outcomes)[:2]
    print(f"    ({label}, with {duration(each)} of the daemon's CPU for each operation; "
          f"{other}: {1 / better if is_rate else better:.2f})", flush=True)


def ping(rig: Rig) -> None:
    with rig.daemon() as daemon, rig.echo() as echo:
        compare_placed(rig, "ping", lambda: rig.calls(daemon, 10000, PING),
                       lambda: rig.calls(echo, 10000, PING), 1.35)


def pipelined(rig: Rig) -> None:
    program = shutil.which("ovsdb-server") or sys.exit("ovsdb-server is not on the PATH.")
    path, echo = rig.folder / "ovsdb", '{"id":1,"method":"echo","params":[]}'
    with rig.daemon() as daemon, \
            rig.server(path, program, "--no-dbs", f"--remote=punix:{path}",
                       f"--unixctl={path}.ctl") as ovsdb:
        compare_placed(rig, "pings, 64 in flight",
                       lambda: rig.calls(daemon, 200000, PING, depth=64),
                       lambda: rig.calls(ovsdb, 20000, echo, depth=64), 10, is_rate=True)


def time_transaction(rig: Rig, prepare: dict[str, dict[str, object]], method: str,
                     steps: list[dict[str, object]], ids_only: bool) -> float:
    with rig.daemon() as daemon, daemon.connect() as client:
        for kind, params in prepare.items():
            client.call(f"{kind}.create", name=kind, **params)
        text = message("txn.run", steps=[{"method": method, "params": params} for params in steps],
                       ids_only=ids_only)
        with rig.metering(daemon, len(steps)):
            return client.timed(text)[0]


def compare_transaction(rig: Rig, noun: str, prepare: dict[str, dict[str, object]], method: str,
                        steps: list[dict[str, object]], goal: float) -> None:
    for name, ids_only in ((f"{len(steps)} {noun} in a transaction", False),
                           ("  with ids only", True)):
        compare_placed(rig, name,
                       functools.partial(time_transaction, rig, prepare, method, steps, ids_only),
                       lambda: rig.direct(noun.lower(), len(steps)), goal, is_rate=True)


def qps(rig: Rig) -> None:
    count = rig.count(1000)
    prepare: dict[str, dict[str, object]] = {"pd": {"device": DEVICE},
                                             "cq": {"device": DEVICE, "cqe": 256}}
    step: dict[str, object] = {"pd": "pd", "send_cq": "cq",
                               "cap": {"max_send_wr": 16, "max_recv_wr": 16}}
    compare_transaction(rig, "QPs", prepare, "qp.create", [step] * count, 0.9)


def rules(rig: Rig) -> None:
    count = rig.count(10000)
    first = ipaddress.ip_address("10.0.0.0")
    prepare: dict[str, dict[str, object]] = {
        "dr_action": {"device": DEVICE, "type": "drop"},
        "dr_domain": {"device": DEVICE},
        "dr_table": {"domain": "dr_domain", "level": 1},
        "dr_matcher": {"table": "dr_table", "match": {"dst_ip": str(first)}},
    }
    steps: list[dict[str, object]] = [
        {"matcher": "dr_matcher", "match": {"dst_ip": str(first + i)}, "actions": ["dr_action"]}
        for i in range(count)]
    compare_transaction(rig, "rules", prepare, "dr_rule.create", steps, 0.85)


def pd_cycle(rig: Rig) -> None:
    with rig.daemon() as daemon, daemon.connect() as keeper, rig.echo("hop") as echo:
        keeper.call("pd.create", device=DEVICE)  # so that the context stays open
        compare_placed(rig, "pd.create and destroy",
                       lambda: 2 * rig.calls(daemon, 1000, *PD_CYCLE),
                       lambda: (rig.direct("pd-cycles", rig.count(1000))
                                + 2 * rig.calls(echo, 1000, *PD_CYCLE)), 1.25)


@contextlib.contextmanager
def repeating(daemon: Server, action: Callable[[Client], object]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        with daemon.connect() as client:
            while not stop.is_set():
                action(client)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
        if not thread.is_alive():
            sys.exit("The load beside the pings ended early.")
    finally:
        stop.set()
        thread.join()


def pings_during(rig: Rig, daemon: Server, action: Callable[[], object]) -> list[float]:
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([rig.build / "bench/load", daemon.path, "probe", PING],
                              stdin=subprocess.PIPE, stdout=output) as probe:
            time.sleep(0.05)
            action()
        if probe.returncode != 0:
            sys.exit("The pings failed.")
        output.seek(0)
        return list(map(float, output))


def p99(samples: list[float]) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[98]


def p99_during(rig: Rig, daemon: Server, action: Callable[[], object]) -> float:
    return p99(pings_during(rig, daemon, action))


def disturbances(rig: Rig, daemon: Server, client: Client) -> dict[str, Callable[[], object]]:
    """Each lasts for as long as pings are to be timed."""
    seconds = 2 * rig.scale
    largest = rig.count(16 * MIB) - 100

    def region() -> None:
        client.call("region.create", name="r", size=rig.count(4096) * MIB, devices=[DEVICE])
        client.call("region.destroy", id="r")

    def stall() -> None:
        rig.inject("stall", "mlx5_1", "create_cq", "--ms", str(round(seconds * 1000)))
        client.call("cq.create", device="mlx5_1")

    def flood(item: str) -> None:
        # Of numbers, an eighth of the length is what the limit on a message's memory lets in.
        count = largest // len(item) // (1 if item.startswith('"') else 8)
        request = f'{{"jsonrpc":"2.0","id":1,"method":"daemon.ping","params":[{item * count}0]}}\n'
        data = request.encode()
        with repeating(daemon, lambda sender: sender.exchange(data)):
            time.sleep(seconds)

    return {"a region made and destroyed": region, "a stalled device": stall,
            "a flood of long strings": lambda: flood(f'"{"x" * 1000}",'),
            "a flood of numbers": lambda: flood("1,")}


def latency(rig: Rig) -> None:
    with rig.daemon() as daemon, daemon.connect() as client:
        client.call("pd.create", device=DEVICE)
        for name, action in disturbances(rig, daemon, client).items():
            idle = p99_during(rig, daemon, lambda: time.sleep(rig.scale))
            with repeating(daemon, lambda maker: [maker.timed(step) for step in PD_CYCLE]):
                busy = statistics.median(p99_during(rig, daemon, action)
                                         for _ in range(min(rig.rounds, 3)))
            report(f"ping p99, {name}", duration(busy), duration(idle), "", "under 5 ms",
                   busy < 5e-3)


def floods(rig: Rig) -> None:
    if os.geteuid() != 0:
        print("NOT MEASURED: the floods come from other users, and that needs root.")
        return
    rig.folder.chmod(0o755)
    # A build with sanitizers, which the tests run at a small scale, reserves terabytes.
    limit = ["prlimit", f"--as={ADDRESS_SPACE}"] if rig.scale >= 1 else []
    with rig.daemon(settings={"user_group": str(MEMBER.gid)}, prefix=limit) as daemon:
        furnish(rig, daemon)
        for flood in FLOODS:
            idle = p99_during(rig, daemon, lambda: time.sleep(rig.scale))
            pings = pings_during(rig, daemon, lambda: flood.run(rig, daemon))
            peak = daemon.peak_resident_bytes()
            report(f"ping p99, {flood.name}", duration(p99(pings)), duration(idle), "",
                   "under 10 ms", p99(pings) < 0.01)
            report("  the slowest ping", duration(max(pings)), "", "", "under 100 ms",
                   max(pings) < 0.1)
            report("  resident, at most", f"{peak // MIB} MiB", "", "", "under 1 GiB",
                   peak < 1024 * MIB)


def events(rig: Rig) -> None:
    flaps = rig.count(20)
    subscribe = message("event.subscribe", types=["port_err", "port_active"])

    def relayed(settings: object = None) -> float:
        with rig.daemon(settings=settings) as daemon, rig.metering(daemon, 2 * flaps):
            return statistics.median(
                rig.figures("bench/load", daemon.path, "flaps", flaps, DEVICE, subscribe))

    def bare_plus_ping() -> float:
        bare = rig.direct("flaps", flaps)
        with rig.daemon() as daemon:
            return bare + rig.calls(daemon, 1000, PING)

    compare_placed(rig, "port event to a subscriber", relayed, bare_plus_ping, 1.5)
    compare_placed(rig, "  without its processes",
                   lambda: relayed({"processes": {"event_delay_ms": 0}}), bare_plus_ping, 1.5)
    with rig.daemon() as daemon, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(rig.count(1000))]
        for client in clients:
            client.socket.settimeout(30)
            client.timed(subscribe)
        start = time.monotonic()
        rig.inject("port-down", DEVICE)
        served = sum(b"port_err" in client.lines.readline() for client in clients)
        report(f"port event to {len(clients)} subscribers", duration(time.monotonic() - start), "",
               str(served), "all served", served == len(clients))
        rig.inject("port-up", DEVICE)


def fill(client: Client, count: int) -> None:
    """In pieces so small that the messages add next to nothing to the daemon's size."""
    for start in range(0, count, 50):
        client.call("txn.run", steps=[{"method": "pd.create", "params": {"device": DEVICE}}]
                    * min(50, count - start))


def time_verb(rig: Rig, daemon: Server, verb: str) -> float:
    names = [f"n{number}" for number in range(rig.count(500))]
    messages = {
        "create": [message("pd.create", device=DEVICE, name=name, persist=True) for name in names],
        "get": [message("pd.get", id=name) for name in names],
        "destroy": [message("pd.destroy", id=name) for name in names],
    }
    return {step: rig.calls(daemon, 1, *texts) for step, texts in messages.items()}[verb]


def scale(rig: Rig) -> None:
    few, many = rig.count(10000), rig.count(100000)
    with rig.daemon("small") as small, small.connect() as of_small, \
            rig.daemon("large") as large, large.connect() as of_large:
        fill(of_small, few)
        fill(of_large, many)
        each = (large.resident_bytes() - small.resident_bytes()) / (many - few)
        for verb in ("create", "get", "destroy"):
            compare_times(rig, f"pd.{verb} at {many} against {few}",
                          lambda: time_verb(rig, large, verb),
                          lambda: time_verb(rig, small, verb), 1.2)
    library = rig.direct("pd-bytes", few)
    report("memory for a PD", f"{each:.0f} B", f"{library:.0f} B", f"{each - library:.0f} B",
           "under 1 KiB more", each - library < 1024)


def million_objects(rig: Rig) -> None:
    few, many = rig.count(10_000), rig.count(1_000_000)
    small: list[dict[str, float]] = []
    large: list[dict[str, float]] = []
    for _ in range(min(rig.rounds, 3)):
        small += [million.costs_for_each(rig, few) for _ in range(min(rig.rounds, 5))]
        large.append(million.costs_for_each(rig, many))
    for name in (*million.SECONDS, *million.BYTES):
        mine, theirs = (statistics.median(costs[name] for costs in side) for side in (large, small))
        is_time = name in million.SECONDS
        shown = [duration(cost) if is_time else f"{cost:.0f} B" for cost in (mine, theirs)]
        report(f"{name}, each of {many} against {few}", shown[0], shown[1],
               f"{mine / theirs:.2f}" if theirs else "",
               f"{'time' if is_time else 'memory'} at most 1.2", mine <= 1.2 * theirs)


def spread_set(rig: Rig) -> None:
    with spread.slow_host(rig) as host:
        compare_times(rig, f"a set on {spread.DEVICES} slow devices, against one",
                      lambda: spread.seconds_until_applied(rig, host, spread.DEVICES),
                      lambda: spread.seconds_until_applied(rig, host, 1), 1.3)


def command_line(rig: Rig) -> None:
    def time_runs(*command: object) -> float:
        runs = rig.count(20)
        start = time.monotonic()
        for _ in range(runs):
            subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
        return (time.monotonic() - start) / runs

    with rig.daemon() as daemon:
        compare_times(
            rig, "rdmactl device list",
            lambda: time_runs(rig.build / "rdmactl", "--socket", daemon.path, "device", "list"),
            lambda: time_runs("ibv_devinfo"), 1)


def processes(rig: Rig) -> None:
    def time_run(*command: object) -> float:
        start = time.monotonic()
        subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - start

    count = rig.count(5000)
    with rig.daemon() as daemon, subprocess.Popen(
            [rig.build / "bench/holder", DEVICE, str(count)], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline() == b"ok\n"

        def ps() -> float:
            return time_run(rig.build / "rdmactl", "--socket", daemon.path, "ps")

        compare_times(rig, f"rdmactl ps at {count} QPs", ps,
                      lambda: time_run("rdma", "resource", "show", "qp"), 1)
        idle = p99_during(rig, daemon, lambda: time.sleep(rig.scale))
        busy = p99_during(rig, daemon, lambda: [ps() for _ in range(rig.count(100))])
        report("ping p99, beside rdmactl ps", duration(busy), duration(idle), "", "under 5 ms",
               busy < 5e-3)


def idle(rig: Rig) -> None:
    """A rescan is one burst of work, so the seconds between two must have no wake-up at all."""
    seconds = rig.count(4 * RESCAN_SECONDS)
    rescans = -(-seconds // RESCAN_SECONDS)
    with rig.daemon() as daemon:
        time.sleep(1.5 * rig.scale)
        counts = [daemon.wake_ups()]
        for _ in range(seconds):
            time.sleep(1)
            counts.append(daemon.wake_ups())
        resident = daemon.resident_bytes()
    woken = len(set(counts)) - 1
    report("idle, resident", f"{resident / MIB:.1f} MiB", "", "", "under 10 MiB",
           resident < 10 * MIB)
    report(f"idle, seconds of {seconds} with a wake-up", str(woken), str(rescans), "",
           "only the rescans", woken <= rescans)


def soak_round() -> list[str]:
    entry = [{"mr": "m", "length": 64}]
    return [
        message("pd.create", device=DEVICE, name="p"),
        message("mr.create", pd="p", name="m", length=4096, access=["local_write"]),
        message("txn.run", steps=[
            {"method": "cq.create", "params": {"device": DEVICE, "name": "c"}},
            {"method": "qp.create", "params": {"pd": "p", "send_cq": "c", "name": "q"}}]),
        message("qp.modify", id="q", qp_state="init", pkey_index=0, port_num=1, qp_access_flags=[]),
        message("qp.post_recv", id="q", wrs=[{"sg_list": entry}]),
        message("mr.write", id="m", data="c29haw=="),
        message("mr.read", id="m", length=64),
        message("cq.poll", id="c"),
        message("qp.get", id="q"),
        message("object.list"),
        message("port.get", device=DEVICE, port=1),
        message("event.subscribe"),
        message("daemon.status"),
        PING,
        message("cq.destroy", id="c", cascade=True),
        message("pd.destroy", id="p", cascade=True),
    ]


def soak(rig: Rig) -> None:
    """The first tenth warms the allocator up; after it, nothing may grow."""
    texts = soak_round()
    rounds_per_connection = min(125, rig.count(1_000_000) // len(texts) // 10 + 1)
    connections = -(-rig.count(1_000_000) // (rounds_per_connection * len(texts)))
    samples = []
    with rig.daemon() as daemon, daemon.connect() as keeper:
        keeper.call("pd.create", device=DEVICE)
        for _ in range(connections):
            rig.figures("bench/load", daemon.path, "calls", rounds_per_connection * len(texts), 8,
                        *texts)
            with daemon.connect() as leaver:
                leaver.call("mr.create", pd=leaver.call("pd.create", device=DEVICE)["id"], length=1)
                leaver.exchange(message("pd.get", id="none").encode())
            while keeper.call("daemon.status")["objects"] > 2:
                time.sleep(0.001)
            samples.append((daemon.resident_bytes(), daemon.descriptors()))
    tenth = max(1, connections // 10)
    bytes_then, fds_then = min(samples[tenth:2 * tenth])
    bytes_now, fds_now = min(samples[-tenth:])
    calls = connections * rounds_per_connection * len(texts)
    report(f"soak of {calls} calls, resident", f"{bytes_now // 1024} KiB",
           f"{bytes_then // 1024} KiB", f"{bytes_now / bytes_then:.2f}", "flat, within 2%",
           bytes_now <= 1.02 * bytes_then)
    report("soak, descriptors", str(fds_now), str(fds_then), "", "flat", fds_now <= fds_then)


def region_load(rig: Rig) -> None:
    with load_and_copy(rig) as (load, copy):
        compare_times(rig, "region load, against cp to tmpfs", load, copy, 1)


def many_vfs(rig: Rig) -> None:
    vfs = rig.count(VFS)
    with sriov_host(rig, vfs) as crowded, sriov_host(rig, 0) as bare:
        mine, theirs, ratio = rig.by_turns(doctor_on(rig, crowded), doctor_on(rig, bare))
        report(f"doctor, {CARDS} cards with {vfs} VFs", duration(mine), duration(theirs),
               f"{ratio:.2f}", "under 500 ms", mine < 0.5)
        with scrape_on(rig, crowded, "crowded") as ours, scrape_on(rig, bare, "bare") as reference:
            compare_times(rig, f"scrape, {CARDS} cards with {vfs} VFs", ours, reference, 1.5)


def rail_ping(rig: Rig) -> None:
    """The reference is a ping of one rail. A login to an emulated host costs next to nothing."""
    rails = max(2, rig.count(8))
    with cluster(rig, 2, rails) as hosts:
        one = hosts.rdmactl("ping", "host2", "--device", "mlx5_0")
        for name, status, most in (f"rdmactl ping of {rails} rails", 0, 1), ("  one dead", 1, 3):
            mine, theirs, ratio = rig.by_turns(hosts.rdmactl("ping", "host2", status=status), one)
            report(name, duration(mine), duration(theirs), f"{ratio:.2f}", f"under {most} s",
                   mine < most)
            hosts.inject("path", "host2/mlx5_1", "all", "drop")


def mesh(rig: Rig) -> None:
    """One emulator does the work of all hosts, so the time shows the cost of them all."""
    few, many, rails = max(2, rig.count(16)), max(3, rig.count(64)), rig.count(4)
    rig = dataclasses.replace(rig, rounds=min(rig.rounds, 3))
    with cluster(rig, many, rails) as of_many, cluster(rig, few, rails) as of_few:
        large, small, ratio = rig.by_turns(of_many.rdmactl("mesh", f"host[1-{many}]"),
                                           of_few.rdmactl("mesh", f"host[1-{few}]"))
    report(f"mesh of {few} hosts with {rails} rails", duration(small), "", "", "under 10 s",
           small < 10)
    report(f"mesh of {many} hosts against {few}", duration(large), duration(small), f"{ratio:.2f}",
           "time at most 6", ratio <= 6)


def region_pull(rig: Rig) -> None:
    with cluster(rig, 2, 1) as hosts:
        for row in pulling.on_emulator(rig, hosts.env):
            report(*row)


def run(rig: Rig) -> None:
    for name, seconds in ("ib_write_bw", write_seconds), ("ib_send_lat", send_seconds):
        compare_rates(rig, f"{name} under run", functools.partial(seconds, rig, True),
                      functools.partial(seconds, rig, False), 0.98)
    for name, is_extended in ("a poll", False), ("an extended poll", True):
        mine, theirs, _ = rig.by_turns(functools.partial(poll_seconds, rig, True, is_extended),
                                       functools.partial(poll_seconds, rig, False, is_extended))
        report(f"{name} under run", f"{mine * 1e9:.1f} ns", f"{theirs * 1e9:.1f} ns",
               f"{(mine - theirs) * 1e9:+.1f} ns", "under 5 ns more", mine - theirs < 5e-9)


ROWS = {row.__name__.replace("_", "-"): row for row in (
    ping, pipelined, qps, rules, pd_cycle, latency, floods, events, scale, million_objects,
    spread_set, command_line, idle, region_load, many_vfs, rail_ping, mesh, region_pull, run,
    processes, soak)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=11, help="pairs of samples for each row")
    parser.add_argument("--scale", type=float, default=1, help="of all counts and sizes")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    options = parser.parse_args()
    if options.rounds < 1 or options.scale < 0.001:
        parser.error("--rounds must be at least 1, and --scale at least 0.001")
    for name in set(options.rows) - set(ROWS):
        parser.error(f"no such row: {name}")

    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    print(f"Medians of {options.rounds} rounds, on {os.cpu_count()} cores and the emulator.")
    print(f"{'':<40}{'rdmad':>12}{'reference':>12}{'ratio':>10}  goal")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.rows or ROWS:
            ROWS[name](Rig(options.build.resolve(), Path(folder), options.rounds, options.scale))


if __name__ == "__main__":
    main()
