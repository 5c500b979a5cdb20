# SPDX-License-Identifier: MIT
"""Raw firmware commands, and how a refusal is reported."""

import base64
import contextlib

import pytest

from harness.client import RpcError
from harness.devx import mailbox
from harness.users import FIRST_USER

QUERY_HCA_CAP = 0x100
CAPABILITIES_BYTES = 16 + 4096
RTS2RTS_QP = 0x505


@pytest.fixture
def query(client, emulator):
    """The parameters of a command that the firmware takes."""
    return {"id": client.call("context.create", device=emulator.device)["id"],
            "in": mailbox(QUERY_HCA_CAP), "outlen": CAPABILITIES_BYTES}


def test_a_general_command_returns_its_whole_outbox(client, query):
    for outlen in (CAPABILITIES_BYTES, 65535):
        out = base64.b64decode(client.call("devx.command", **{**query, "outlen": outlen})["out"])
        assert len(out) == outlen and out[:8] == bytes(8) and any(out[16:])


@pytest.mark.parametrize("status, name", [(3, "bad_parameter"), (0x77, "unknown")])
def test_a_refusal_carries_the_status_its_name_and_the_syndrome(client, emulator, query, status,
                                                                name):
    emulator.inject("fail", emulator.device, "query_hca_cap", "--status", status,
                    "--syndrome", "0xdead1234")
    error = client.fails("EREMOTEIO", "devx.command", **query)
    assert error.data == {"errno": "EREMOTEIO", "status": status, "status_name": name,
                          "syndrome": 0xdead1234}
    assert name in error.message and "0xdead1234" in error.message


def test_only_the_firmwares_own_refusals_have_a_status(client, emulator, query):
    error = client.fails("EREMOTEIO", "devx.command", **{**query, "in": mailbox(0x1ff)})
    assert error.data["status_name"] == "bad_opcode"
    emulator.inject("fail", emulator.device, "query_hca_cap")
    assert "status" not in client.fails("ENOMEM", "devx.command", **query).data


def test_mailboxes_are_checked(client, query):
    for field, value in [("in", mailbox(QUERY_HCA_CAP, 15)), ("in", mailbox(QUERY_HCA_CAP, 65536)),
                         ("in", mailbox(RTS2RTS_QP)), ("outlen", 15), ("outlen", 65536)]:
        error = client.fails("EINVAL", "devx.command", **{**query, field: value})
        assert (error.code, error.data["field"]) == (-32602, field)


def test_a_context_without_devx_says_so(client, emulator, query):
    plain = client.call("context.create", device=emulator.device, devx=False)["id"]
    assert "DevX" in client.fails("EOPNOTSUPP", "devx.command", **{**query, "id": plain}).message


@pytest.mark.root
def test_raw_commands_are_for_admins(daemon, emulator, query):
    user = daemon.connect(FIRST_USER)
    own = user.call("context.create", device=emulator.device)["id"]
    user.fails("EPERM", "devx.command", **{**query, "id": own})


@pytest.mark.built("STRUCT_MLX5DV_CONTEXT_ATTR_FDS")
def test_a_context_gets_the_rights_of_capability_descriptors(client, emulator):
    def create(*paths, **params):
        with contextlib.ExitStack() as stack:
            fds = [stack.enter_context(path.open()).fileno() for path in paths]
            return client.call("context.create", device=emulator.device, fds=fds,
                               cap_fds=list(range(len(fds))), **params)

    capabilities = sorted((emulator.folder / "ucaps").iterdir())
    for paths in (capabilities[:1], capabilities):
        assert create(*paths)["devx"]
        newest = max(emulator.dump()["contexts"], key=lambda context: context["id"])
        assert newest["ucaps"] == [path.name for path in paths]
    for path, params in ((emulator.folder / "env", {}), (capabilities[0], {"devx": False})):
        with pytest.raises(RpcError) as refusal:
            create(path, **params)
        assert (refusal.value.code, refusal.value.data["field"]) == (-32602, "cap_fds")


@pytest.mark.built("STRUCT_MLX5DV_CONTEXT_ATTR_FDS", present=False)
def test_capability_descriptors_name_the_release_that_they_need(client, emulator):
    error = client.fails("EOPNOTSUPP", "context.create", device=emulator.device, fds=[0],
                         cap_fds=[0])
    assert "rdma-core 57" in error.message
