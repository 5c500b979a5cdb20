# SPDX-License-Identifier: MIT
"""--region and --leaf."""

import errno
import os
import shutil

import pytest

from harness import users
from harness.like_nccl import CONNECT, explanations
from harness.programs import program, run, wait_for
from harness.sets import shaping
from harness.stock import (LAST_RPING, MPI_PAIR, isolated, packets_sent, pair, perftest_cm_pair,
                           rping_pair, running)

ON_REGION = "map register qps init rtr rts write arrived"
IN_LEAF = "--region r --leaf a"


@pytest.fixture
def region(emulator, daemon, client):
    made = client.call("region.create", name="r", size="4MiB", devices=["mlx5_0"],
                       allow=[users.FIRST_USER.name], allow_read=[users.SECOND_USER.name])
    client.call("sched_node.create", name="root", region="r")
    for name, share in ("a", 1), ("b", 2), ("c", 3):
        client.call("sched_leaf.create", parent="root", name=name, bw_share=share)
    return made


def registrations(emulator):
    return emulator.dump()["devices"][0]["commands"]["reg_mr"]


def pids_in_leaves(daemon):
    return {item["name"]: {qp["pid"] for qp in item["qps"]}
            for item in daemon.ctl_json("qos")["items"] if item["qps"]}


def handles(emulator):
    return sorted((item["type"], item["context"], item["handle"])
                  for item in emulator.dump()["objects"])


def test_a_registration_in_the_region_is_the_daemons(emulator, daemon, region, launcher):
    before = registrations(emulator)
    for _ in range(2):
        results, lines = launcher.run(f"offset=8192 {ON_REGION} close", "--region r")
        assert (results["register"], results["arrived"], results["close"], lines) == (
            region["devices"][0]["rkey"], 1, 0, [])
    assert registrations(emulator) == before
    dump = daemon.ctl("run", "--region", "r", "sh", "-c", 'tail -c +8257 "$RDMAD_REGION_PATH"',
                      env=emulator.env)
    assert dump.stdout.startswith("hello")


def test_perftest_on_the_region_registers_nothing(emulator, region, launcher):
    before = registrations(emulator)
    result = run(*pair(*launcher.words("--region r"), "sh", "-c",
                       'exec ib_write_bw -F -n 50 -d mlx5_0 --mmap="$RDMAD_REGION_PATH" "$@"', "sh",
                       client="--mmap-offset=1048576"), env=launcher.env)
    assert result.stdout.count(" 65536      50 ") == 2 and explanations(result.stderr) == []
    assert registrations(emulator) == before and packets_sent(emulator) >= 50 * 16


@pytest.mark.parametrize("steps, words", [
    ("allocate", None), ("map map-over", None), ("map-private", "it is private"),
    ("map map", "address is taken"), ("map access=0x1f", "more than the region's")])
def test_other_memory_is_registered_as_usual(emulator, region, launcher, steps, words):
    before = registrations(emulator)
    results, lines = launcher.run(f"{steps} register qps init rtr rts write arrived close",
                                  "--region r")
    assert (results["arrived"], results["close"]) == (1, 0)
    assert registrations(emulator) == before + 1
    assert [words in line for line in lines] == [True] * bool(words)


def test_the_region_can_be_mapped_again_after_an_unmap(region, launcher):
    results, lines = launcher.run(f"map unmap {ON_REGION}", "--region r")
    assert (results["register"], lines) == (region["devices"][0]["rkey"], [])


def test_the_path_works_after_command_has_closed_its_descriptors(region, launcher):
    script = "import os, sys; os.closerange(3, 1024); os.execv(sys.argv[1], sys.argv[1:])"
    result = run(*launcher.words("--region r"), "/usr/bin/python3", "-c", script,
                 *launcher.program(ON_REGION), env=launcher.env)
    assert f"register {region['devices'][0]['rkey']}\n" in result.stdout


def test_a_published_region_only_reads(client, region, launcher):
    client.call("region.publish", id="r")
    results, [line] = launcher.run("map", "--region r")
    assert results["map"] == -errno.EACCES and "only for reading" in line
    results, lines = launcher.run("access=4 map register", "--region r")
    assert (results["register"], lines) == (
        client.call("region.get", id="r")["devices"][0]["rkey"], [])


@pytest.mark.root
def test_a_guest_writes_and_joins_after_the_region_has_had_a_reader(daemon, region, launcher,
                                                                    new_folder):
    prefix, name = new_folder(), f"{region['owner']}/r"
    libraries = os.path.dirname(program("client/.libs/rdmad-run.so"))
    shutil.copytree(libraries, prefix / "lib/rdmad")
    run("install", "-D", program("rdmactl"), program("tests/run/like-nccl"), "-t", prefix / "bin")

    def start(user, status):
        return run(prefix / "bin/rdmactl", "run", "--region", name, "--leaf", "a",
                   prefix / "bin/like-nccl", "mlx5_0", 3, *ON_REGION.split(), env=launcher.env,
                   status=status, cwd="/", **user.popen_options)

    assert "you may only read" in start(users.SECOND_USER, 1).stderr
    result = start(users.FIRST_USER, 0)
    assert f"register {region['devices'][0]['rkey']}\n" in result.stdout
    assert "arrived 1" in result.stdout and result.stderr == ""


def test_a_restarted_program_lands_there_again_and_leaves_nothing(emulator, daemon, region,
                                                                  launcher):
    before = handles(emulator)
    with launcher.waiting("qps", "--region r"):
        with_one = handles(emulator)
        for _ in range(3):
            with launcher.waiting(CONNECT, IN_LEAF) as process:
                assert pids_in_leaves(daemon) == {"a": {process.pid}}
                assert [len(qps) for _, qps in shaping(emulator)] == [2, 0, 0]
            wait_for(lambda: handles(emulator) == with_one, "the killed program's objects to go")
    wait_for(lambda: handles(emulator) == before, "all objects to go")


@pytest.mark.parametrize("last, count", [("reset", 0), ("reset init", 2), ("close", 0)])
def test_the_leaf_follows_a_qps_life(emulator, daemon, region, launcher, last, count):
    with launcher.waiting(f"{CONNECT} {last}", IN_LEAF) as process:
        assert len(shaping(emulator)[0][1]) == count
        assert pids_in_leaves(daemon) == ({"a": {process.pid}} if count else {})
        assert process.finish().lines == []


def test_stock_programs_show_in_their_leaves(emulator, daemon, region, launcher):
    def start(leaf, command):
        return running(pair(*launcher.words(f"--region r --leaf {leaf}"), *command.split()),
                       launcher.env)

    def commands():
        return {leaf: [open(f"/proc/{pid}/comm").read().strip() for pid in pids]
                for leaf, pids in pids_in_leaves(daemon).items()}

    perftest = "ib_write_bw -F -d mlx5_0 -s 64 -D 1000"
    with start("a", perftest), start("b", perftest), \
            start("c", "ucx_perftest -t ucp_put_lat -n 1000000000"):
        wait_for(lambda: commands() == {"a": ["ib_write_bw"] * 2, "b": ["ib_write_bw"] * 2,
                                        "c": ["ucx_perftest"] * 2}, "all six")


def test_programs_that_connect_through_rdma_cm(emulator, daemon, region, launcher):
    before = handles(emulator)
    libfabric = "fi_pingpong -p verbs -e msg -d mlx5_0 -c -I 5 -S 64".split()
    for command, success in ((rping_pair("192.0.2.1", launcher.words(IN_LEAF)), LAST_RPING),
                             (pair(*launcher.words(IN_LEAF), *libfabric), "=5 ")):
        sent = packets_sent(emulator)
        result = run(*command, env=launcher.env)
        assert (result.stdout.count(success), explanations(result.stderr)) == (2, []), result
        assert packets_sent(emulator) >= sent + 10
        wait_for(lambda: handles(emulator) == before, "the programs' objects to go")

    script = 'exec ib_write_bw -F -R -D 1000 -d mlx5_0 --mmap="$RDMAD_REGION_PATH" "$@"'
    sent = packets_sent(emulator)
    command = perftest_cm_pair(program("rdmad-emu"), *launcher.words(IN_LEAF),
                               "sh", "-c", script, "sh", address="192.0.2.1")
    with running(isolated(*command), launcher.env):
        wait_for(lambda: packets_sent(emulator) > sent + 100, "traffic")
        assert len(pids_in_leaves(daemon)["a"]) == 2
        assert {mr["pid"] for mr in emulator.objects("mr") if mr["length"] >= 65536} == {daemon.pid}
        listed = daemon.ctl_json("ps")["items"]
        assert [item["peers"] for item in listed if item["command"] == "ib_write_bw"] == [
            ["192.0.2.1"]] * 2


def test_open_mpi_runs_in_a_leaf(emulator, region, launcher):
    result = run(*launcher.words(IN_LEAF + " --tos 8"), *isolated(*MPI_PAIR), env=launcher.env)
    assert result.stdout.count("is done") == 2 and explanations(result.stderr) == []
    joins = emulator.dump()["devices"][0]["commands"]["init2init_qp"]
    assert joins > 2 and packets_sent(emulator) >= 256


def test_a_qp_on_another_device_is_reported_once(region, launcher):
    results, [line] = launcher.run(f"{CONNECT} write", IN_LEAF, device="mlx5_1")
    assert results["write"] == 0 and "on mlx5_1 is in no leaf" in line


def test_the_program_goes_on_if_the_daemon_goes(daemon, region, launcher):
    with launcher.waiting("allocate register qps", IN_LEAF, then="init rtr rts write") as process:
        daemon.kill()
        results, [line] = process.finish()
    assert results["write"] == 0 and "is in no leaf. Cannot reach rdmad" in line


def refusal(launcher, options):
    result = run(*launcher.words(options), "echo", "started", env=launcher.env, status=1)
    assert result.stdout == ""
    return result.stderr


def test_what_cannot_be_done_stops_the_start(client, region, launcher):
    client.call("region.create", name="bare", size="1MiB", devices=[])
    client.call("region.create", name="offsets", size="1MiB", devices=["mlx5_0"],
                addressing="offsets")
    assert "nothing" in refusal(launcher, "--region nothing")
    assert 'has no leaf "z" on mlx5_0' in refusal(launcher, "--region r --leaf z")
    assert "is on no device" in refusal(launcher, "--region bare")
    assert "needs pointers" in refusal(launcher, "--region offsets")


@pytest.mark.soft_roce
def test_a_device_that_cannot_share_stops_the_start(daemon, client, device, launcher):
    client.call("region.create", name="r", size="1MiB", devices=[device])
    assert "cannot share" in refusal(launcher, "--region r")
