# SPDX-License-Identifier: MIT
"""A VFIO device: its inventory, its objects, and what it refuses."""

import base64

import pytest

from harness import schema
from harness.client import RpcError
from harness.devx import mailbox, refused
from harness.programs import program, run, wait_for
from harness.sets import write_set
from harness.users import FIRST_USER, OBSERVER
from harness.vfio import (ADDRESS, GENERAL_PAGE, ON_VFIO, OPTION, capabilities, log_max_pd, seen,
                          with_vfio)

pytestmark = with_vfio("--set", "max_pd=4096")


@pytest.fixture
def daemon(start_daemon, emulator):
    return start_daemon(arguments=OPTION)


def test_a_devx_query_works(client):
    context = client.call("context.create", **ON_VFIO)
    assert context["devx"]
    assert log_max_pd(client.call("devx.command", id=context["id"],
                                  **capabilities(GENERAL_PAGE))) == 12
    error = client.fails("EREMOTEIO", "devx.command", id=context["id"], **capabilities(0x7f))
    assert error.data["status_name"] == "bad_parameter"


@pytest.mark.parametrize("profile", [pytest.param(name, marks=with_vfio(
    "--set", "active_mtu=1024", "--set", "max_qp=512", profile=name)) for name in ("roce", "ib")])
def test_the_firmware_tells_what_the_kernel_tells_of_a_twin(client, emulator, profile):
    assert [item["name"] for item in client.list("device")] == [ADDRESS, "mlx5_0"]
    device, twin = (client.call("device.get", device=name) for name in ("3B:00.0", "mlx5_0"))
    assert (device["vfio"], device["driver"], device["pci_address"]) == (True, "vfio-pci", ADDRESS)
    assert not twin["vfio"] and device["max_qp"] == 512
    assert int(device["node_guid"].replace(":", ""), 16) == int(
        seen(emulator)["attributes"]["node_guid"], 16)
    for name in ("fw_ver", "vendor_id", "vendor_part_id", "max_pd", "max_mr", "max_cq", "max_cqe",
                 "max_qp", "max_qp_wr", "max_srq", "max_srq_wr", "max_qp_rd_atom", "hca_core_clock",
                 "phys_port_cnt", "num_comp_vectors"):
        assert device[name] == twin[name], name
    for name in ("state", "phys_state", "link_layer", "active_mtu", "max_mtu", "rate_mbps", "speed",
                 "lanes", "sm_lid"):
        assert device["ports"][0][name] == twin["ports"][0][name], name
    assert device["ports"][0]["lid"] == {"roce": 0, "ib": 2}[profile]


def test_port_events_reach_a_subscriber(daemon, emulator):
    client = daemon.connect()
    client.call("event.subscribe", **ON_VFIO)
    for action, event, state in [("port-down", "port_err", "down"),
                                 ("port-up", "port_active", "active")]:
        emulator.inject(action, ADDRESS)
        assert client.event(event, **ON_VFIO)["port"] == 1
        assert client.call("port.get", **ON_VFIO)["state"] == state
    assert client.call("port.get", device="mlx5_0")["state"] == "active"


def test_health_and_metrics_follow_the_events_and_make_up_no_reading(client, emulator):
    client.call("event.subscribe", **ON_VFIO)
    labels = f'{{device="{ADDRESS}",port="1"}}'
    assert f"_up{labels} 1" in client.call("daemon.metrics")["text"]
    emulator.inject("port-down", ADDRESS)
    client.event("port_err")
    [health] = client.call("port.health", **ON_VFIO)["items"]
    assert health["down_count"] == 1
    text = client.call("daemon.metrics")["text"]
    assert f"_up{labels} 0" in text
    assert 'state_id{device="mlx5_0"' in text and f"state_id{labels}" not in text


def test_the_firmware_gets_and_returns_pages_while_no_command_runs(daemon, emulator):
    before = seen(emulator)["vfio"]
    emulator.inject("pages", ADDRESS, 2000)
    wait_for(lambda: seen(emulator)["vfio"]["firmware_pages"] == before["firmware_pages"] + 2000,
             "the pages")
    emulator.inject("pages", ADDRESS, -2000)
    wait_for(lambda: seen(emulator)["vfio"]["firmware_pages"] == before["firmware_pages"],
             "their return")


def test_contexts_share_the_one_opening_and_keep_their_objects_apart(daemon, client, emulator):
    other = daemon.connect()
    first = client.call("pd.create", context=client.call("context.create", **ON_VFIO)["id"])
    other.call("pd.create", context=other.call("context.create", **ON_VFIO)["id"])
    assert len(emulator.objects("pd")) == 2
    other.close()
    wait_for(lambda: len(client.list("context")) == 1, "the other context to go")
    assert [item["pdn"] for item in emulator.objects("pd")] == [
        client.call("mlx5.query_object", id=first["id"])["pdn"]]
    assert seen(emulator)["commands"]["init_hca"] == 1


def test_stopping_shuts_the_device_down(daemon, client, emulator):
    client.call("mr.create", pd=client.call("pd.create", **ON_VFIO)["id"], length=5000)
    client.call("eq.create", msi_vector=client.call("msi_vector.create", **ON_VFIO)["id"])
    daemon.stop()
    after = seen(emulator)
    assert (after["commands"]["teardown_hca"], after["commands"]["destroy_eq"]) == (1, 3)
    assert (after["vfio"]["open"], after["vfio"]["dma_mappings"]) == (False, 0)


@pytest.mark.parametrize("length, iova, memory", [
    (1 << 20, 0, "iommu"), (8192, 1 << 40, "iommu"),
    (12288, 0, "umem"), (5000, 4096, "umem"), (8192, (1 << 40) - 4096, "umem")])
def test_an_mr_has_its_exact_bounds_and_only_an_aligned_block_is_the_librarys(
        client, emulator, length, iova, memory):
    pd = client.call("pd.create", **ON_VFIO)["id"]
    access = ["local_write", "remote_read", "remote_atomic"]
    before = seen(emulator)["vfio"]["dma_mappings"]
    mr = client.call("mr.create", pd=pd, length=length, iova=hex(iova), access=access)
    [held] = emulator.objects("mr")
    assert (held["memory"], held["length"], int(held["iova"], 16)) == (memory, length, iova)
    assert (held["lkey"], held["access"]) == (mr["lkey"], access)
    client.call("mr.write", id=mr["id"], offset=length - 3, data=base64.b64encode(b"end").decode())
    client.fails("EOPNOTSUPP", "mr.modify", id=mr["id"], access=["local_write"])
    client.fails("EOPNOTSUPP", "mr.create", pd=pd, length=length, iova=hex(iova),
                 access=["mw_bind"])
    client.call("mr.destroy", id=mr["id"])
    assert emulator.objects("mr") == emulator.objects("umem") == []
    assert seen(emulator)["vfio"]["dma_mappings"] == before


def test_freeing_an_odd_mr_leaves_its_neighbours_addresses_alone(client, emulator):
    """The sequence after which libmlx5 65 hands out DMA addresses that are in use."""
    pd = client.call("pd.create", **ON_VFIO)["id"]
    odd = client.call("mr.create", pd=pd, length="12KiB")
    for count in range(40):
        client.call("mr.create", pd=pd, length="4KiB")
        if count == 20:
            client.call("mr.destroy", id=odd["id"])
    assert len(emulator.objects("mr")) == 40


def test_what_needs_a_kernel_driver_is_refused_by_name(client):
    pd = client.call("pd.create", **ON_VFIO)["id"]
    mr = client.call("mr.create", pd=pd, length=4096)["id"]
    for method, params in [
            ("cq.create", ON_VFIO), ("srq.create", {"pd": pd}), ("mw.create", {"pd": pd}),
            ("mr.create", {"pd": pd, "null": True}), ("mr.prefetch", {"id": mr}),
            ("mr.create", {"pd": pd, "length": 4096, "access": ["on_demand"]}),
            ("uar.create", {**ON_VFIO, "type": "bf"}), ("gid.list", ON_VFIO),
            ("region.create", {"name": "r", "size": 4096, "devices": [ADDRESS]})]:
        assert ADDRESS in client.fails("EOPNOTSUPP", method, **params).message
    region = client.call("region.create", name="r", size=8192)
    assert [item["device"] for item in region["devices"]] == ["mlx5_0"]
    assert client.call("mr.create", pd=pd, region="r")["length"] == 8192


def test_no_method_that_takes_the_device_or_its_objects_harms_the_daemon(client):
    pd = client.call("pd.create", **ON_VFIO)
    targets = [ON_VFIO, {"pd": pd["id"]}, {"id": pd["id"]}, {"id": pd["context"]},
               {"id": client.call("mr.create", pd=pd["id"], length=5000)["id"]}]
    outcomes = set()
    for method in schema.methods():
        for params in targets if not method.endswith(".destroy") else ():
            try:
                client.call(method, **params)
                outcomes.add("done")
            except RpcError as error:
                outcomes.add(error.errno)
    assert outcomes == {"done", "EINVAL", "EOPNOTSUPP"}


@pytest.mark.parametrize("opcode", [0x103, 0x108, 0x302, 0x803], ids=hex)
def test_the_drivers_own_commands_are_refused(client, opcode):
    counter = client.call("devx_obj.create", **ON_VFIO, outlen=16, **{"in": mailbox(0x939)})
    for method, target in [("devx.command", counter["context"]), ("devx_obj.modify", counter["id"]),
                           ("devx_obj.query", counter["id"])]:
        refused(client, "in", method, id=target, outlen=16, **{"in": mailbox(opcode)})


@pytest.mark.root
def test_others_than_admins_may_only_look(daemon):
    user = daemon.connect(FIRST_USER)
    for kind in ("context", "pd", "msi_vector"):
        user.fails("EPERM", f"{kind}.create", **ON_VFIO)
    user.call("pd.create", device="mlx5_0")
    assert daemon.connect(OBSERVER).call("port.get", **ON_VFIO)["state"] == "active"


@with_vfio("--vfio", "0000:3c:00.0")
def test_a_device_that_is_taken_or_absent_is_explained_and_tried_again(start_daemon, daemon,
                                                                       emulator):
    emulator.inject("unplug", "0000:3c:00.0")
    second = start_daemon(arguments=[*OPTION, "--vfio", "0000:3c:00.0", "--vfio-only"]).connect()
    page = second.call("device.list")
    taken, absent = (item["problem"] for item in page["unusable"])
    assert page["items"] == [] and "Another process" in taken and "bound to vfio-pci" in absent
    second.fails("ENODEV", "pd.create", **ON_VFIO)
    daemon.stop()
    wait_for(lambda: second.list("device"), "the device")
    second.call("pd.create", **ON_VFIO)


def test_an_instance_takes_only_its_device_and_the_sets_that_name_it(start_daemon, new_folder,
                                                                     emulator):
    folder = new_folder()
    write_set(folder, "mine", [{"kind": "pd", "name": "p", "device": "3b:00.0"}])
    write_set(folder, "other", [{"kind": "region", "name": "r", "size": 4096, "devices": []}])
    instance = start_daemon(folder=folder, arguments=[*OPTION, "--vfio-only"])
    client = instance.connect()
    assert [item["name"] for item in client.list("device")] == [ADDRESS]
    assert [item["name"] for item in client.list("object") if item["name"]] == ["p"]

    env = {"RDMAD_SOCKET": str(folder / "main.sock")}
    missing = run(program("rdmactl"), *OPTION, "status", env=env, status=3)
    assert f"rdmad-vfio@{ADDRESS}.service" in missing.stderr
    (folder / f"vfio-{ADDRESS}.sock").symlink_to(instance.socket)
    assert ADDRESS in run(program("rdmactl"), "--vfio", "3B:00.0", "device", "list", env=env).stdout


@pytest.mark.parametrize("command", [
    ("rdmad", "--vfio", "mlx5_0"), ("rdmad", *OPTION, "--vfio", "3b:00.0"),
    ("rdmad", "--vfio-only"), ("rdmactl", "--vfio", "3b:00", "status"),
    ("rdmad-emu", "run", "--vfio", "3b:20.0", "--", "true")], ids=" ".join)
def test_a_wrong_address_is_wrong_usage(command, new_folder, emulator):
    name, *arguments = command
    private = () if name == "rdmad-emu" else ("--socket", new_folder() / "rdmad.sock")
    complaint = run(program(name), *private, *arguments, env=emulator.env, status=2).stderr
    assert "--vfio" in complaint or "PCI address" in complaint
