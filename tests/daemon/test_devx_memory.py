# SPDX-License-Identifier: MIT
"""UMEMs, UARs and VARs, held against the emulator's own view."""

import fcntl
import mmap
import os

import pytest

from harness.devx import read, refused, write
from harness.users import FIRST_USER

DEVICE = "mlx5_0"
HERE = {"device": DEVICE}
PAGE = mmap.PAGESIZE
KINDS = {"umem": {"length": PAGE}, "uar": {}, "var": {}, "event_channel": {}, "cmd_comp": {}}

pytestmark = pytest.mark.usefixtures("emulator")


@pytest.fixture
def memfd():
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, 4 * PAGE)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    yield fd
    os.close(fd)


def test_new_memory_is_read_written_and_mapped(client, emulator):
    made = client.call("umem.create", **HERE, name="u", length="8KiB", pgsz_bitmap="0x1000",
                       access=["local_write", "remote_read"])
    [seen] = emulator.objects("umem")
    assert (seen["number"], seen["length"], seen["pgsz_bitmap"], set(seen["access"])) == (
        made["umem_id"], 8192, "0x1000", {"local_write", "remote_read"})
    write(client, "u", 8189, b"end")
    client.call("umem.fd", id="u")
    with mmap.mmap(client.fds[0], 8192) as mapped:
        assert mapped[-4:] == b"\0end"
        mapped[:2] = b"hi"
    assert read(client, "u", 0, 3) == b"hi\0"


def test_part_of_a_passed_memfd(client, memfd):
    made = client.call("umem.create", **HERE, fds=[memfd], fd=0, offset=PAGE)
    assert (made["source"], made["length"]) == ("memfd", 3 * PAGE)
    write(client, made["id"], 1, b"abc")
    assert os.pread(memfd, 3, PAGE + 1) == b"abc"


def test_a_dma_buf(client, emulator, memfd):
    dmabuf = {**HERE, "fds": [memfd], "dmabuf_fd": 0, "offset": PAGE}
    made = client.call("umem.create", **dmabuf, length=PAGE)
    assert [(seen["backing"], seen["length"]) for seen in emulator.objects("umem")] == [
        ("dmabuf", PAGE)]
    refused(client, "id", "umem.read", id=made["id"], length=1)
    refused(client, "id", "umem.fd", id=made["id"])
    refused(client, "dmabuf_fd", "umem.create", **dmabuf, length=4 * PAGE)
    emulator.inject("set", DEVICE, "dmabuf=0")
    assert "dma-buf" in client.fails("EOPNOTSUPP", "umem.create", **dmabuf, length=PAGE).message


def test_wrong_sizes_and_offsets_that_wrap_are_refused(client, emulator, memfd):
    passed = {"fds": [memfd], "fd": 0}
    for name, params in [
            ("length", {}), ("length", {"length": 0}), ("length", {"length": str(2**64 - 1)}),
            ("offset", {"length": PAGE, "offset": PAGE}),
            ("access", {"length": PAGE, "access": ["remote_write"]}),
            ("pgsz_bitmap", {"length": PAGE, "pgsz_bitmap": "0x1"}),
            ("offset", {**passed, "offset": 1}), ("offset", {**passed, "offset": 4 * PAGE}),
            ("offset", {**passed, "offset": str(2**64 - PAGE), "length": 2 * PAGE}),
            ("length", {**passed, "offset": PAGE, "length": 3 * PAGE + 1}),
            ("dmabuf_fd", {**passed, "dmabuf_fd": 0})]:
        refused(client, name, "umem.create", **HERE, **params)
    assert emulator.objects("umem") == []
    client.call("umem.create", **HERE, name="u", length=100)
    refused(client, "length", "umem.read", id="u", offset=96, length=5)
    refused(client, "offset", "umem.read", id="u", offset=str(2**64 - 4), length=8)
    refused(client, "data", "umem.write", id="u", offset=98, data="YWJj")
    refused(client, "offset", "umem.write", id="u", offset=str(2**64 - 1), data="YWJj")


def test_uars_are_pages_of_the_device(client, emulator):
    shared, again, first, second = (client.call("uar.create", **HERE, type=kind)
                                    for kind in ("nc", "nc", "bf", "bf"))
    assert shared["page_id"] == again["page_id"] != first["page_id"]
    assert (first["page_id"], first["reg_offset"]) != (second["page_id"], second["reg_offset"])
    assert {shared["page_id"], first["page_id"]} <= {
        seen["number"] for seen in emulator.objects("uar")}
    client.call("uar.destroy", id=again["id"])
    client.call("uar.ring", id=shared["id"], data="AAAAAAAAAAA=")
    refused(client, "data", "uar.ring", id=shared["id"], data="YWJj")


@pytest.mark.emulator(arguments=["--set", "mlx5_0:max_var=1", "--set", "mlx5_1:max_var=0"])
def test_vars_come_from_a_limited_stock(client, emulator):
    made = client.call("var.create", **HERE)
    assert [(seen["number"], seen["handle"]) for seen in emulator.objects("var")] == [
        (made["page_id"], made["handle"])]
    assert made["length"] == PAGE
    client.fails("ENOSPC", "var.create", **HERE)
    client.call("var.destroy", id=made["id"])
    client.call("var.create", **HERE)
    assert "VARs" in client.fails("EOPNOTSUPP", "var.create", device="mlx5_1").message


def test_each_kind_needs_devx(client):
    context = client.call("context.create", **HERE, devx=False)["id"]
    for kind, params in KINDS.items():
        client.fails("EOPNOTSUPP", f"{kind}.create", context=context, **params)
    client.fails("EOPNOTSUPP", "devx.query_eqn", id=context)


def test_each_kind_outlives_its_device_as_lost(client, emulator):
    made = [client.call(f"{kind}.create", **HERE, **params) for kind, params in KINDS.items()]
    client.call("event.subscribe")
    emulator.inject("unplug", DEVICE)
    client.event("device_removed")
    for item in made:
        assert client.call(f"{item['kind']}.get", id=item["id"])["lost"]
        client.call(f"{item['kind']}.destroy", id=item["id"])


@pytest.mark.root
def test_each_kind_is_for_admins(daemon):
    user = daemon.connect(FIRST_USER)
    for kind, params in KINDS.items():
        user.fails("EPERM", f"{kind}.create", **HERE, **params)
