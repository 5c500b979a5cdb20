# SPDX-License-Identifier: MIT
"""Indirect memory keys: layouts, rights, signatures and cancelling sends."""

import struct
import zlib

import pytest

from harness.mkeys import READ_WRITE, KeyPeer, assert_bad_param
from harness.programs import wait_for
from harness.users import FIRST_USER

pytestmark = pytest.mark.emulator(devices=1)

BLOCKS = [bytes([number]) * 512 for number in (1, 2, 3)]
T10DIF = {"type": "t10dif", "app_tag": 0x1234, "ref_tag": 7, "flags": ["ref_remap"]}


@pytest.fixture
def peer(client):
    return KeyPeer(client)


def crc_t10dif(data):
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = crc << 1 ^ (0x18bb7 if crc & 0x8000 else 0)
    return crc


def crc_reflected(polynomial, size, data):
    crc = ones = 256 ** size - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (polynomial if crc & 1 else 0)
    return (crc ^ ones).to_bytes(size, "little")


SIGNERS = {
    "t10dif": lambda block, index: struct.pack(">HHI", crc_t10dif(block), 0x1234, 7 + index),
    "crc32": lambda block, _: struct.pack("<I", zlib.crc32(block)),
    "crc32c": lambda block, _: crc_reflected(0x82f63b78, 4, block),
    "crc64_xp10": lambda block, _: crc_reflected(0x9a6c9329ac4bc9b5, 8, block),
}


def signed(kind):
    return b"".join(block + SIGNERS[kind](block, index) for index, block in enumerate(BLOCKS))


def damaged(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


@pytest.mark.parametrize("builders", [["mkey_configure"], ["mr_list", "mr_interleaved"]], ids=str)
def test_layouts_gather_and_scatter(client, builders):
    peer = KeyPeer(client, builders)
    key = peer.new_key()
    peer.write(b"0123456789abcdef")
    peer.configure(key, access=READ_WRITE, layout={"entries": [peer.span(3, 10), peer.span(2, 1)]})
    assert peer.transmit(key) == b"abc12"

    shown = peer.configure(key, layout={"type": "interleaved", "repeat_count": 3, "entries": [
        {**peer.span(2), "skip": 1}, {**peer.span(1, 10), "skip": 1}]})
    assert peer.transmit(key) == b"01a34c67e"
    peer.far.write(b"ABCDEFGHI")
    peer.far.perform(peer.far.span(9), opcode="rdma_write", rkey=shown["rkey"])
    assert peer.read(16) == b"AB2DE5GH89CbFdIf"


def test_get_shows_what_the_device_was_given(client, emulator, peer):
    key = peer.new_key(max_entries=5)
    assert "layout" not in client.call("mkey.get", id=key)
    peer.configure(key, layout={"entries": [peer.span(100, 8)]})
    peer.configure(key, access=["remote_read"])
    shown, (held,) = client.call("mkey.get", id=key), emulator.objects("mkey")
    assert shown["layout"] == {"type": "list", "entries": [peer.span(100, 8)]}
    assert (shown["max_entries"], shown["length"], shown["access"]) == (8, 100, ["remote_read"])
    assert all(held[name] == shown[name] for name in ("rkey", "max_entries", "length", "access"))

    peer.far.post_send(peer.far.span(8), opcode="rdma_write", rkey=shown["rkey"])
    peer.far.completion("rem_access_err")


def test_update_tag_retires_the_old_key(peer):
    key = peer.new_key("update_tag")
    old = peer.configure(key, access=READ_WRITE, layout=peer.first(8))["rkey"]
    new = peer.configure(key)["rkey"]
    peer.far.perform(peer.far.span(8), opcode="rdma_read", rkey=new)
    peer.far.post_send(peer.far.span(8), opcode="rdma_read", rkey=old)
    peer.far.completion("rem_access_err")


def test_a_key_depends_on_the_mrs_of_its_present_layout(client, peer):
    key = peer.new_key()
    other = client.call("mr.create", pd=peer.pd, length=64)["id"]
    peer.configure(key, layout={"entries": [{"mr": other}]})
    peer.configure(key, access=["remote_read"])
    peer.refuses("EINVAL", key, layout={"entries": [peer.span(1)] * 17})
    assert client.fails("EBUSY", "mr.destroy", id=other).data["users"] == [key]
    peer.configure(key, layout=peer.first(8))
    client.call("mr.destroy", id=other)
    assert client.call("mr.destroy", id=peer.mr, cascade=True)["destroyed"] == [key, peer.mr]


@pytest.mark.root
def test_users_may_use_keys_but_not_raw_entries(daemon):
    peer = KeyPeer(daemon.connect(FIRST_USER), ["mkey_configure", "raw_wqe"])
    key = peer.new_key()
    peer.write(b"mine")
    peer.configure(key, layout=peer.first(4))
    assert peer.transmit(key) == b"mine"
    peer.client.fails("EPERM", "qp.post_wqe", id=peer.qp, opcode="nop")


@pytest.mark.parametrize("kind", SIGNERS)
def test_signatures_are_added_and_stripped(client, peer, kind):
    key, plain = peer.new_key("block_signature"), b"".join(BLOCKS)
    domain = T10DIF if kind == "t10dif" else {"type": kind}
    peer.write(plain)
    shown = peer.configure(key, access=READ_WRITE, layout=peer.first(len(plain)),
                           signature={"wire": domain})
    assert shown["length"] == len(signed(kind))
    assert peer.transmit(key) == signed(kind)

    peer.write(bytes(len(plain)))
    peer.take_in(key, signed(kind))
    assert peer.read(len(plain)) == plain
    assert client.call("mkey.check", id=key) == {"err_type": "no_err"}

    peer.configure(key, signature={})
    assert peer.transmit(key) == plain


def test_a_corrupted_block_gives_an_error_with_its_offset(client, peer):
    key, good = peer.new_key("block_signature"), signed("t10dif")
    peer.configure(key, layout=peer.first(len(good)), signature={"mem": T10DIF})
    guards = crc_t10dif(BLOCKS[1]), crc_t10dif(damaged(BLOCKS[1], 100))
    for at, *expected in [(520 + 100, "bad_guard", 520, *guards),
                          (513 + 2, "bad_apptag", 0, 0x1235, 0x1234),
                          (1559, "bad_reftag", 1040, 8, 9)]:
        peer.write(damaged(good, at))
        peer.configure(key)
        assert len(peer.transmit(key)) == 3 * 512
        found = client.call("mkey.check", id=key)
        assert [found["err_type"], found["offset"], int(found["expected_value"], 16),
                int(found["actual_value"], 16)] == expected
        assert client.call("mkey.check", id=key) == {"err_type": "no_err"}

    peer.configure(key, signature={"mem": T10DIF, "check_mask": 0xf0})
    peer.transmit(key)
    assert client.call("mkey.check", id=key) == {"err_type": "no_err"}


def write_bad_block(peer):
    """Leaves an error in the CQ with no completion after it, and returns the key."""
    key = peer.new_key("block_signature")
    rkey = peer.configure(key, access=READ_WRITE, layout=peer.first(1536),
                          signature={"wire": {"type": "crc32"}})["rkey"]
    peer.far.write(damaged(signed("crc32"), 2 * 516))
    peer.far.perform(peer.far.span(3 * 516), opcode="rdma_write", rkey=rkey)
    assert [cqe["opcode"] for cqe in peer.client.call("cq.peek", id=peer.cq)["cqes"]] == ["sig_err"]
    return key


def test_check_finds_the_error_of_a_remote_write_without_a_poll(client, peer):
    found = client.call("mkey.check", id=write_bad_block(peer))
    assert (found["err_type"], found["offset"]) == ("bad_guard", 2 * 516)


def test_a_destroyed_key_leaves_no_error_behind(client, peer):
    client.call("mkey.destroy", id=write_bad_block(peer))
    peer.new_key()
    assert client.call("cq.poll", id=peer.cq)["completions"] == []


def test_undoing_a_signed_key_passes_over_a_cq_that_failed_half_way(client, emulator, peer):
    emulator.inject("fail", "mlx5_0", "modify_cq")
    error = client.fails("ENOMEM", "txn.run", steps=[
        {"method": "mkey.create", "params": {"pd": peer.pd, "create_flags": ["block_signature"]}},
        {"method": "cq.create",
         "params": {"device": "mlx5_0", "cq_count": 2, "flags": ["ignore_overrun"]}}])
    assert (error.data["step"], error.data["completed"]) == (1, [])


def test_a_half_destroyed_key_is_refused(client, emulator, peer):
    key = write_bad_block(peer)
    emulator.inject("fail", "mlx5_0", "destroy_mkey", "--errno", "EBUSY")
    client.fails("EBUSY", "mkey.destroy", id=key)
    assert client.call("cq.poll", id=peer.cq)["completions"] == []
    peer.refuses("ESTALE", key)
    client.fails("ESTALE", "qp.post_send", id=peer.qp, wrs=[{"sg_list": [{"mkey": key}]}])
    client.call("mkey.destroy", id=key)


def test_a_bad_signature_stops_the_queue_so_that_a_reply_can_be_cancelled(client):
    peer = KeyPeer(client, mlx5_create_flags=["sig_pipelining"], cap={"max_send_wr": 4})
    key = peer.new_key("block_signature")
    assert "sqd" in client.fails("EINVAL", "qp.cancel_send", id=peer.qp, wr_id=2).message
    peer.write(damaged(signed("crc32"), 0))
    peer.configure(key, layout=peer.first(3 * 516), signature={"mem": {"type": "crc32"}})
    peer.far.post_recv(peer.far.span(8))
    client.call("qp.post_send", id=peer.qp, wrs=[
        {"opcode": "rdma_write", "rkey": peer.far.rkey, "sg_list": [{"mkey": key}], "wr_id": 1},
        {"send_flags": ["fence", "signaled"], "sg_list": [peer.span(8)], "wr_id": 2}])
    wait_for(lambda: client.call("qp.get", id=peer.qp)["qp_state"] == "sqd", "the queue to stop")
    assert client.call("mkey.check", id=key)["err_type"] == "bad_guard"
    assert client.call("qp.cancel_send", id=peer.qp, wr_id=9) == {"cancelled": 0}
    assert client.call("qp.cancel_send", id=peer.qp, wr_id=2) == {"cancelled": 1}
    client.call("qp.modify", id=peer.qp, qp_state="rts")
    assert [peer.completion()["wr_id"] for _ in range(2)] == ["1", "2"]
    assert client.call("cq.poll", id=peer.far.cq)["completions"] == []

    for _ in range(20):
        peer.configure(key)
    client.call("qp.modify", id=peer.qp, qp_state="sqd")
    assert client.call("qp.cancel_send", id=peer.qp, wr_id=0) == {"cancelled": 0}


def test_a_full_queue_keeps_its_requests(client):
    peer = KeyPeer(client, cap={"max_send_wr": 4})
    key = peer.new_key("block_signature")
    client.call("qp.modify", id=peer.qp, qp_state="sqd")
    for number in range(2):
        peer.post_send(peer.span(1), opcode="rdma_write", rkey=peer.far.rkey, wr_id=number)
    peer.refuses("ENOMEM", key, layout=peer.first(520), signature={"mem": T10DIF, "wire": T10DIF})
    for number in range(2, 4):
        client.call("mkey.configure", id=key, qp=peer.qp, layout=peer.first(8), wr_id=number)
    peer.refuses("ENOMEM", key, layout=peer.first(9))
    client.call("qp.modify", id=peer.qp, qp_state="rts")
    assert [peer.completion()["wr_id"] for _ in range(4)] == ["0", "1", "2", "3"]
    assert len(peer.transmit(key)) == 8


def test_bad_settings_name_their_field(client, peer):
    def rounds(count, **entry):
        return {"layout": {"type": "interleaved", "repeat_count": count,
                           "entries": [{"mr": peer.mr, **entry}]}}

    def entries(*pieces):
        return {"layout": {"entries": pieces}}

    def signature(**members):
        return {"layout": peer.first(512), "signature": members}

    key, entry = peer.new_key("block_signature", max_entries=64), "layout.entries[0]"
    stranger = client.call("mr.create", pd=peer.far.pd, length=64)["id"]
    null = {"mr": client.call("mr.create", pd=peer.pd, null=True)["id"], "length": 2 ** 30}
    for settings, field in [
            ({}, "layout"),
            (entries(peer.span(2, "0xffffffffffffffff")), "layout.entries[0].offset"),
            (entries(peer.span(2, 2 ** 32 - 1)), entry),
            (entries(peer.span(65537)), entry),
            (entries({"mr": peer.mr, "offset": 65536}), entry),
            (entries({**peer.span(1), "skip": 1}), entry),
            (entries({"mr": stranger}), entry),
            (entries(null, null), "layout.entries"),
            (entries(*[peer.span(1)] * 21), "qp"),
            (rounds(1, length=65536), entry),
            (rounds(2, length=8, skip=65528), entry),
            (rounds(2 ** 32 - 1, length=2), entry),
            ({"layout": peer.first(8), "access": ["remote_write"]}, "access"),
            (signature(mem={"type": "crc32", "block_size": 1024}), "signature.mem.block_size"),
            (signature(mem={"type": "crc32", "seed": 5}), "signature.mem.seed"),
            (signature(wire={"type": "t10dif", "bg": 5}), "signature.wire.bg"),
            (signature(wire=T10DIF, copy_mask=1), "signature.copy_mask")]:
        assert_bad_param(peer.refuses("EINVAL", key, **settings), field)

    plain = peer.new_key(max_entries=4)
    assert_bad_param(peer.refuses("EINVAL", plain, **signature(mem=T10DIF)), "signature")
    five = entries(*[peer.span(1)] * 5)
    assert_bad_param(peer.refuses("EINVAL", plain, **five), "layout.entries")
    assert_bad_param(client.fails("EINVAL", "mkey.check", id=plain), "id")
    peer.configure(plain, layout=peer.first(32))
    for sge, wr in [({"mkey": plain, "length": 33}, {}),
                    ({"mkey": plain, "offset": 2 ** 32 - 2, "length": 4}, {}),
                    ({"mkey": plain, "mr": peer.mr}, {}), ({}, {}),
                    ({"mkey": plain}, {"send_flags": ["inline"]})]:
        error = client.fails("EINVAL", "qp.post_send", id=peer.qp, wrs=[{"sg_list": [sge], **wr}])
        assert_bad_param(error, "wrs[0].sg_list")


@pytest.mark.parametrize("builders", [[], ["mr_interleaved"]], ids=str)
def test_a_builder_that_the_qp_lacks_is_named(client, builders):
    peer = KeyPeer(client, builders)
    key, copy = peer.new_key(), {"src": peer.span(1), "dest": peer.span(1, 1)}
    assert "mkey_configure" in peer.refuses("EOPNOTSUPP", key, layout=peer.first(8)).message
    assert "memcpy" in client.fails("EOPNOTSUPP", "qp.post_memcpy", id=peer.qp, **copy).message
    assert "raw_wqe" in client.fails("EOPNOTSUPP", "qp.post_wqe", id=peer.qp, opcode="nop").message
    assert "pipelining" in client.fails("EOPNOTSUPP", "qp.cancel_send", id=peer.qp, wr_id=0).message


@pytest.mark.emulator(devices=1, profile="minimal")
def test_a_feature_that_the_device_lacks_is_named(client, peer):
    for method, params, feature in [
            ("mkey.create", {"create_flags": ["block_signature"]}, "block signatures"),
            ("mkey.create", {"create_flags": ["crypto"]}, "AES-XTS"),
            ("dek.create", {"key_size": 128, "key": "A" * 43 + "="}, "AES-XTS"),
            ("qp.create", {"send_cq": peer.cq, "mlx5_send_ops_flags": ["memcpy"]}, "memcpy")]:
        assert feature in client.fails("EOPNOTSUPP", method, pd=peer.pd, **params).message


@pytest.mark.emulator(devices=1, arguments=["--set", "signature_extras=0"])
def test_a_signature_that_the_device_lacks_is_named(peer):
    key = peer.new_key("block_signature")
    for domain, name in [({"type": "crc32c"}, "crc32c"), ({**T10DIF, "block_size": 4048}, "4048")]:
        error = peer.refuses("EOPNOTSUPP", key, layout=peer.first(512), signature={"mem": domain})
        assert name in error.message
