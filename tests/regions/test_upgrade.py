# SPDX-License-Identifier: MIT
"""The settings, state directory and descriptor store of release 0.1.0 open whole.

release-0.1.0/ has what that release wrote for furnish(), with 4,000 zeroes for padding: its
files, the labels of its descriptors and what it showed. Open files cannot be kept there, so today's
daemon makes the same ones first."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness.programs import wait_for
from harness.readers import READER, assert_gets_only_the_bytes
from harness.sets import shaping, shared_qos, statuses, write_set

RELEASE = Path(__file__).with_name("release-0.1.0")
# These depend on the release of rdma-core, and must be those of the open files.
HANDLES = {"pd_handle", "mr_handle", "handle", "lkey", "rkey"}
ATTACHED = ("r", "beside")


def furnish(manager, start_worker, padding=""):
    client = manager.connect()
    client.call("config.apply", name="qos",
                objects=shared_qos(r={"allow": [padding + "7"], "addressing": "offsets"}))
    client.call("region.create", name="index", size="1MiB", devices=["mlx5_1"],
                allow=["9", padding + "2", "@0"], addressing="offsets")
    client.call("region.create", name="beside", size=4096, share_with="index")
    client.call("dm.create", name="flags", region="index", length=64)
    client.call("dm.write", id="flags", data="a2VwdA==")
    workers = {name: start_worker(manager.env, name) for name in ATTACHED}
    qps = {"r": workers["r"].join("storage"), "beside": workers["beside"].new_qp()}
    for name in ATTACHED:
        reply = client.call("region.attach", id=name, memory_only=True)
        os.pwrite(client.fds[reply["memory_fd"]], name.encode(), 0)
        client.call("region.detach", id=name)
    return workers, qps


def shown(client):
    return [client.call(f"{item['kind']}.get", id=item["id"]) for item in client.list("object")]


def with_handles(old, new):
    if isinstance(old, list):
        return [with_handles(*pair) for pair in zip(old, new, strict=True)]
    if not isinstance(old, dict):
        return old
    return {key: new[key] if key in HANDLES else with_handles(value, new.get(key, value))
            for key, value in old.items()}


def role(name):
    """A descriptor's or a record's name, without what differs from one run to the next."""
    return re.sub(r".*(attachment-\d+).*|(context)-\d+|(?<=-)\d+(?=-\d+\.json)", r"\1\2", name)


def lay_the_release(manager):
    state = manager.folder / "state"
    todays = {role(str(path.relative_to(state))): json.loads(path.read_text())
              for folder in ("regions", "residents") for path in (state / folder).glob("*.json")}
    shutil.rmtree(state)
    shutil.copytree(RELEASE / "state", state)
    for path in [*state.glob("regions/*"), *state.glob("residents/*")]:
        path.write_text(json.dumps(with_handles(json.loads(path.read_text()),
                                                todays[role(str(path.relative_to(state)))])))
    labels = (RELEASE / "labels.txt").read_text().split()
    by_role = {role(label.removeprefix("kept-")): label for label in labels}
    manager.relabel(lambda name: by_role[role(name)])
    assert manager.labels() == labels
    manager.settings = json.loads((RELEASE / "rdmad.json").read_text())


def assert_includes(now, then):
    """Later releases may show more."""
    for key, value in then.items():
        if key in ("devices", "attachers"):
            for pair in zip(now[key], value, strict=True):
                assert_includes(*pair)
        elif key not in HANDLES and key != "owner":
            assert now[key] == value, key


@pytest.fixture
def upgraded(manager, start_worker):
    workers, qps = furnish(manager, start_worker)
    manager.daemon.stop()
    lay_the_release(manager)
    manager.start()
    return workers, qps


@pytest.mark.root
def test_all_that_the_release_stored_comes_back_and_goes_on_working(
        emulator, manager, start_worker, upgraded):
    workers, qps = upgraded
    for _ in range(2):
        client = manager.connect()
        for pair in zip(shown(client), json.loads((RELEASE / "shown.json").read_text()),
                        strict=True):
            assert_includes(*pair)
        assert statuses(client)["qos"]["state"] == "applied"
        assert client.call("daemon.status")["limits"]["objects"] == 5000
        assert client.call("dm.read", id="flags", length=4)["data"] == "a2VwdA=="
        assert shaping(emulator) == [(3, []), (7, [qps["r"]])]
        assert sorted(qp["number"] for qp in emulator.objects("qp")) == sorted(qps.values())
        for name in ATTACHED:
            successor = start_worker(manager.env, name)
            assert successor.read(len(name)) == name.encode()
            assert successor.rkey == workers[name].rkey
            assert successor.addresses()[0] == 0
            assert client.call("region.get", id=name)["addressing"] == "offsets"
            successor.detach()
        manager.crash()

    workers["r"].kill()
    wait_for(lambda: shaping(emulator) == [(3, []), (7, [])], "the old attacher's QP to go")
    manager.connect().call("region.destroy", id="beside", force=True)
    manager.crash()
    client = manager.connect()
    assert len(client.call("region.get", id="index")["attachers"]) == 1
    assert [qp["number"] for qp in emulator.objects("qp")] == [qps["beside"]]
    client.call("region.destroy", id="index", force=True, cascade=True)
    client.call("config.apply", name="qos", objects=[], force=True)
    assert manager.labels() == manager.records() == []


@pytest.mark.root
def test_its_set_applies_again_after_a_reboot(manager, upgraded):
    for _ in range(2):
        manager.stop()
        manager.start()
        region = manager.connect().call("region.get", id="r")
        assert (region["allowed_uids"], region["addressing"]) == ([7], "offsets")


@pytest.mark.root
def test_a_set_file_keeps_its_region_and_is_told_what_to_add(manager, upgraded):
    region_id = manager.connect().call("region.get", id="r")["id"]
    # The stored set declares the same objects, and has been given "addressing".
    write_set(manager.folder, "file", shared_qos(r={"allow": ["0" * 4000 + "7"]}))
    manager.crash()
    client = manager.connect()
    assert {item["state"] for item in statuses(client).values()} == {"applied"}
    assert client.call("region.get", id="r")["id"] == region_id
    assert 'has "addressing": "offsets", which its set leaves out' in manager.daemon.log


@pytest.mark.root
def test_a_reader_cannot_write_its_regions(manager, upgraded):
    manager.connect().call("region.modify", id="index", allow=[], allow_read=[READER.name])
    assert_gets_only_the_bytes(manager.connect(READER), "root/beside", b"beside")
