# SPDX-License-Identifier: MIT
"""Flow counters and raw DevX objects, held against the emulator's own view."""

import pytest

from harness.devx import field, mailbox, refused
from harness.users import FIRST_USER

DEVICE = "mlx5_0"
ALLOC_FLOW_COUNTER, QUERY_FLOW_COUNTER = 0x939, 0x93b
CREATE_GENERAL_OBJECT, MODIFY_GENERAL_OBJECT = 0xa00, 0xa01
RAW_COUNTER = {"device": DEVICE, "in": mailbox(ALLOC_FLOW_COUNTER), "outlen": 16}

pytestmark = pytest.mark.usefixtures("emulator")


def counter_query(number):
    return {"in": mailbox(QUERY_FLOW_COUNTER, 32, (0xe0, 32, number)), "outlen": 32}


def sched_element(opcode, *fields):
    return {"in": mailbox(opcode, 112, (0x30, 16, 0x26), (0xc0, 8, 3), *fields), "outlen": 16}


@pytest.mark.parametrize("count", [1, 128, 16384])
def test_a_flow_counter_reaches_the_device(client, emulator, count):
    made = client.call("flow_counter.create", device=DEVICE, name="c", count=count)
    [seen] = emulator.objects("flow_counter")
    assert (seen["number"], seen["count"]) == (made["flow_counter_id"], count)
    assert client.call("flow_counter.get", id="c")["packets"] == "0"
    assert client.call("flow_counter.query", id="c", offset=count - 1, clear=True) == {
        "packets": "0", "octets": "0"}
    refused(client, "offset", "flow_counter.query", id="c", offset=count)
    client.call("flow_counter.destroy", id="c")
    assert emulator.objects("flow_counter") == []


def test_a_bulk_has_one_of_the_firmwares_sizes(client):
    for count in (0, 2, 64, 384, 32768):
        refused(client, "count", "flow_counter.create", device=DEVICE, count=count)


def test_a_chain_of_dependencies_is_bounded(client, emulator):
    client.call("txn.run", steps=[
        {"method": "devx_obj.create",
         "params": {**RAW_COUNTER, "name": f"n{n}", "depends_on": [f"n{n - 1}"] if n else []}}
        for n in range(1000)])
    assert "chain" in refused(client, "depends_on[0]", "devx_obj.create", **RAW_COUNTER,
                              depends_on=["n999"])
    assert len(client.call("devx_obj.destroy", id="n0", cascade=True)["destroyed"]) == 1000
    assert emulator.objects("flow_counter") == []


def test_a_raw_object_is_created_modified_and_destroyed(client, emulator):
    root = client.call("devx_obj.create", device=DEVICE, name="root",
                       **sched_element(CREATE_GENERAL_OBJECT))
    assert root["number"] == field(root["out"], 0x40, 32)
    node = client.call("devx_obj.create", depends_on=["root"],
                       **sched_element(CREATE_GENERAL_OBJECT, (0x1c0, 32, root["number"])))
    client.call("devx_obj.modify", id=node["id"], **sched_element(
        MODIFY_GENERAL_OBJECT, (0x40, 32, node["number"]), (0x80, 64, 1), (0x220, 32, 9)))
    assert [item["bw_share"] for item in emulator.objects("sched_element")] == [0, 9]
    assert client.fails("EBUSY", "devx_obj.destroy", id="root").data["users"] == [node["id"]]
    client.call("devx_obj.destroy", id="root", cascade=True)
    assert emulator.objects("sched_element") == []


def test_a_raw_query_may_name_only_its_own_object(client):
    own, other = (client.call("devx_obj.create", **RAW_COUNTER) for _ in range(2))
    reply = client.call("devx_obj.query", id=own["id"], **counter_query(own["number"]))
    assert field(reply["out"], 0, 256) == 0
    refused(client, "in", "devx_obj.query", id=own["id"], **counter_query(other["number"]))
    refused(client, "in", "devx_obj.modify", id=own["id"], **counter_query(own["number"]))
    refused(client, "in", "devx_obj.create", device=DEVICE, **counter_query(own["number"]))


def test_the_firmwares_refusal_is_spelled_out(client, emulator):
    emulator.inject("fail", DEVICE, "alloc_flow_counter", "--status", 8, "--syndrome", 0x1234)
    error = client.fails("EREMOTEIO", "flow_counter.create", device=DEVICE)
    assert error.data == {"errno": "EREMOTEIO", "status": 8, "status_name": "exceeds_limit",
                          "syndrome": 0x1234}
    made = client.call("devx_obj.create", **RAW_COUNTER)
    error = client.fails("EREMOTEIO", "devx_obj.query", id=made["id"],
                         **{**counter_query(made["number"]), "outlen": 16})
    assert error.data["status_name"] == "bad_output_length"


def test_mailboxes_of_the_wrong_size_and_keys_are_refused(client):
    for name, value in [("in", mailbox(ALLOC_FLOW_COUNTER, 15)), ("outlen", 15),
                        ("in", mailbox(ALLOC_FLOW_COUNTER, 65536)), ("outlen", 65536),
                        ("in", mailbox(CREATE_GENERAL_OBJECT, 256, (0x30, 16, 0xc)))]:
        refused(client, name, "devx_obj.create", **{**RAW_COUNTER, name: value})


def test_objects_outlive_their_device_as_lost(client, emulator):
    made = [client.call("devx_obj.create", **RAW_COUNTER),
            client.call("flow_counter.create", device=DEVICE)]
    client.call("event.subscribe")
    emulator.inject("unplug", DEVICE)
    client.event("device_removed")
    for item in made:
        assert client.call(f"{item['kind']}.get", id=item["id"])["lost"]
        client.call(f"{item['kind']}.destroy", id=item["id"])


@pytest.mark.root
def test_they_are_for_admins(daemon):
    user = daemon.connect(FIRST_USER)
    user.fails("EPERM", "devx_obj.create", **RAW_COUNTER)
    user.fails("EPERM", "flow_counter.create", device=DEVICE)
