# SPDX-License-Identifier: MIT
"""Logins, data encryption keys and AES-XTS, and what becomes of their secrets."""

import json
import os
import random
import re
import resource
import struct
import zlib
from pathlib import Path

import pytest

from harness import sets
from harness.client import request
from harness.crypto import CREDENTIAL, WRAPPED, wrap, xts_encrypt
from harness.mkeys import READ_WRITE, KeyPeer, assert_bad_param, b64
from harness.programs import SOURCE_DIR, wait_for
from harness.users import FIRST_USER

pytestmark = pytest.mark.emulator(devices=1)
wrapped_only = pytest.mark.emulator(devices=1, arguments=WRAPPED)

KEY = random.Random(1).randbytes(64)
TAG = b"key tag!"
PLAIN = bytes(range(256)) * 2
LOGIN = {"device": "mlx5_0", "credential": b64(wrap(CREDENTIAL))}

# Vectors 4 and 10 of IEEE 1619: key, sector, and both ends of the ciphertext of PLAIN.
E_DIGITS = "2718281828459045235360287471352662497757247093699959574966967627"
PI_DIGITS = "3141592653589793238462643383279502884197169399375105820974944592"
VECTORS = [(E_DIGITS[:32] + PI_DIGITS[:32], 0,
            "27a7479befa1d476489f308cd4cfa6e2", "0a282df920147beabe421ee5319d0568"),
           (E_DIGITS + PI_DIGITS, 0xff,
            "1c3b3a102f770386e4836c99e370cf9b", "c4f36ffda9fcea70b9c6e693e148c151")]


@pytest.fixture
def peer(client):
    return KeyPeer(client)


def load(peer, key=KEY, **params):
    params = {"key_size": len(key) * 4, "key": b64(key), **params}
    return peer.client.call("dek.create", pd=peer.pd, **params)["id"]


def encrypt(peer, dek, data=PLAIN, **crypto):
    key = peer.new_key("crypto")
    peer.write(data)
    peer.configure(key, layout=peer.first(len(data)), crypto={"dek": dek, **crypto})
    return peer.transmit(key)


def file_with(data):
    file = open(os.memfd_create("secret"), "r+b", buffering=0)
    file.write(data)
    return file


def pipe_with(data):
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    return open(reader, "rb")


@pytest.fixture
def credentials(new_folder):
    """The environment of a daemon whose unit has loaded some."""
    folder = new_folder()
    for name, data in {"disk": KEY, "login": wrap(CREDENTIAL), "wrapped": wrap(KEY)}.items():
        (folder / name).write_bytes(data)
    return {"CREDENTIALS_DIRECTORY": str(folder)}


@pytest.mark.parametrize("key, sector, start, end", VECTORS, ids=["aes-128", "aes-256"])
def test_ciphertext_equals_the_ieee_1619_vector(peer, key, sector, start, end):
    key = bytes.fromhex(key)
    ciphertext = encrypt(peer, load(peer, key), sector=sector)
    assert (ciphertext[:16].hex(), ciphertext[-16:].hex()) == (start, end)
    assert ciphertext == xts_encrypt(key, PLAIN, sector)


def test_each_data_unit_has_the_next_tweak(peer):
    dek, tweak, data = load(peer), 2 ** 100 - 1, PLAIN * 24
    assert encrypt(peer, dek, data, data_unit_size=4096, initial_tweak=b64(
        tweak.to_bytes(16, "little"))) == xts_encrypt(KEY, data, tweak, 4096)
    assert encrypt(peer, dek, xts_encrypt(KEY, data), encrypt_on_tx=False) == data


def test_a_signature_goes_before_or_after_the_cipher(peer):
    def signed(block):
        return block + struct.pack("<I", zlib.crc32(block))

    key, dek = peer.new_key("crypto", "block_signature"), load(peer)
    peer.write(PLAIN)
    peer.configure(key, access=READ_WRITE, layout=peer.first(512), crypto={"dek": dek},
                   signature={"wire": {"type": "crc32"}})
    assert peer.transmit(key) == signed(xts_encrypt(KEY, PLAIN))
    peer.take_in(key, signed(xts_encrypt(KEY, PLAIN[::-1])))
    assert peer.read(512) == PLAIN[::-1]

    peer.configure(key, signature={"wire": {"type": "t10dif", "bg_type": "csum"}}, crypto={
        "dek": dek, "data_unit_size": 520,
        "signature_crypto_order": "signature_before_crypto_on_tx"})
    checksum = ~(sum(struct.unpack(">256H", PLAIN[::-1])) % 0xffff) & 0xffff
    with_dif = PLAIN[::-1] + struct.pack(">H6x", checksum)
    assert peer.transmit(key) == xts_encrypt(KEY, with_dif, unit=520)


def test_a_tagged_key_works_only_with_its_tag(client, peer):
    dek = load(peer, KEY + TAG, key_size=256, has_keytag=True, opaque=b64(b"v2"))
    shown = client.call("dek.get", id=dek)
    assert (shown["state"], shown["opaque"]) == ("ready", b64(b"v2" + bytes(6)))
    assert encrypt(peer, dek, keytag=b64(TAG)) == xts_encrypt(KEY, PLAIN)
    assert b64(TAG) not in json.dumps(client.list("mkey"))

    key = peer.new_key("crypto")
    error = peer.refuses("EINVAL", key, layout=peer.first(512), crypto={"dek": dek})
    assert_bad_param(error, "crypto.keytag")
    peer.configure(key, layout=peer.first(512), crypto={"dek": dek, "keytag": b64(bytes(8))})
    peer.far.post_recv({"mr": peer.far.mr})
    peer.post_send({"mkey": key})
    peer.completion("loc_prot_err")


def test_an_mkey_keeps_its_present_dek(client, peer):
    key, old, new = peer.new_key("crypto"), load(peer), load(peer, KEY[::-1])
    peer.write(PLAIN)
    peer.configure(key, layout=peer.first(512), crypto={"dek": old})
    peer.configure(key, layout=peer.first(512))
    client.fails("EBUSY", "dek.destroy", id=old)
    peer.configure(key, crypto={"dek": new})
    client.call("dek.destroy", id=old)
    peer.configure(key, access=READ_WRITE)
    assert peer.transmit(key) == xts_encrypt(KEY[::-1], PLAIN)


@wrapped_only
@pytest.mark.parametrize("is_global", [False, True])
def test_a_login_admits_wrapped_keys(client, emulator, peer, is_global):
    options = {**LOGIN, "global": is_global}
    assert "plaintext" in client.fails("EOPNOTSUPP", "dek.create", pd=peer.pd, key_size=256,
                                       key=b64(KEY)).message
    client.fails("EACCES", "crypto_login.create", **{**options, "credential": b64(bytes(48))})
    login = client.call("crypto_login.create", **options)["id"]
    client.fails("EEXIST", "crypto_login.create", **options)
    assert client.call("crypto_login.get", id=login)["state"] == "valid"

    client.fails("EKEYREJECTED", "dek.create", pd=peer.pd, key_size=256, login=login,
                 key=b64(KEY + bytes(8)))
    dek = load(peer, wrap(KEY), key_size=256, login=login)
    assert client.call("dek.get", id=dek)["state"] == "ready"
    assert encrypt(peer, dek) == xts_encrypt(KEY, PLAIN)
    client.call("crypto_login.destroy", id=login, cascade=True)
    assert not emulator.objects("crypto_login") and not emulator.objects("dek")


def test_the_manual_gives_the_emulators_credential():
    assert LOGIN["credential"] in (SOURCE_DIR / "docs" / "emulator.md").read_text()


def test_a_device_that_takes_plaintext_keys_has_no_login(client):
    assert "crypto logins" in client.fails("EOPNOTSUPP", "crypto_login.create", **LOGIN).message


@pytest.mark.emulator(devices=1, arguments=["--set", "xts_multi_block=0"])
def test_a_single_block_engine_takes_one_data_unit(peer):
    dek = load(peer)
    assert encrypt(peer, dek, sector=5) == xts_encrypt(KEY, PLAIN, 5)
    peer.refuses("EOPNOTSUPP", peer.new_key("crypto"), layout=peer.first(1024), crypto={"dek": dek})


def test_a_key_comes_from_a_file_a_pipe_or_a_credential(start_daemon, credentials):
    peer = KeyPeer(start_daemon(env=credentials).connect())
    with file_with(KEY) as file, pipe_with(KEY) as pipe:
        for way in ({"key_fd": 0, "fds": [file.fileno()]}, {"key_fd": 0, "fds": [pipe.fileno()]},
                    {"systemd_credential": "disk"}):
            dek = peer.client.call("dek.create", pd=peer.pd, key_size=256, **way)["id"]
            assert encrypt(peer, dek) == xts_encrypt(KEY, PLAIN)


@wrapped_only
def test_wrong_sizes_and_sources_name_their_field(start_daemon, credentials):
    client = start_daemon(env=credentials).connect()
    pd = client.call("pd.create", device="mlx5_0")["id"]
    with file_with(bytes(1024)) as long, pipe_with(b"short") as short, open(os.devnull) as device:
        for params, field in [({"credential": b64(bytes(1024))}, "credential"),
                              ({"credential": b64(bytes(47))}, "credential"),
                              *(({"credential_fd": 0, "fds": [file.fileno()]}, "credential_fd")
                                for file in (long, short, device)),
                              ({"systemd_credential": "disk"}, "systemd_credential"),
                              ({"systemd_credential": "../login"}, "systemd_credential"),
                              ({"systemd_credential": ".."}, "systemd_credential"),
                              ({**LOGIN, "systemd_credential": "login"}, "credential"),
                              ({**LOGIN, "credential_id": 2 ** 24}, "credential_id"),
                              ({}, "credential")]:
            error = client.fails("EINVAL", "crypto_login.create", **{"device": "mlx5_0", **params})
            assert_bad_param(error, field)
    client.fails("ENOENT", "crypto_login.create", device="mlx5_0", systemd_credential="absent")
    for params, field in [({"key_size": 192}, "key_size"), ({"key_size": 128}, "key"),
                          ({"has_keytag": True}, "key"), ({"key": b64(bytes(1024))}, "key"),
                          ({"opaque": b64(bytes(9))}, "opaque")]:
        params = {"pd": pd, "key_size": 256, "key": b64(KEY), **params}
        assert_bad_param(client.fails("EINVAL", "dek.create", **params), field)


def test_bad_cipher_settings_name_their_field(peer):
    key, dek = peer.new_key("crypto"), load(peer)
    for crypto, field in [(None, "crypto"),
                          ({"dek": load(peer.far)}, "crypto.dek"),
                          ({"dek": dek, "data_unit_size": 16}, "crypto.data_unit_size"),
                          ({"dek": dek, "initial_tweak": b64(bytes(17))}, "crypto.initial_tweak"),
                          ({"dek": dek, "initial_tweak": b64(bytes(16)), "sector": 1},
                           "crypto.sector")]:
        assert_bad_param(peer.refuses("EINVAL", key, layout=peer.first(512), crypto=crypto), field)
    error = peer.refuses("EINVAL", peer.new_key(), layout=peer.first(512), crypto={"dek": dek})
    assert_bad_param(error, "crypto")


@pytest.mark.root
def test_logins_and_the_daemons_credentials_are_for_admins(start_daemon, credentials):
    peer = KeyPeer(start_daemon(env=credentials).connect(FIRST_USER))
    peer.client.fails("EPERM", "crypto_login.create", **LOGIN)
    peer.client.fails("EPERM", "dek.create", pd=peer.pd, key_size=256, systemd_credential="disk")
    assert encrypt(peer, load(peer)) == xts_encrypt(KEY, PLAIN)


KEY_SET = [{"kind": "pd", "name": "pd", "device": "mlx5_0"},
           {"kind": "crypto_login", "name": "login", "device": "mlx5_0",
            "systemd_credential": "login"},
           {"kind": "dek", "name": "disk", "pd": "pd", "key_size": 256, "login": "login",
            "systemd_credential": "wrapped"}]


@wrapped_only
def test_a_declared_key_returns_with_its_device(start_daemon, new_folder, emulator, credentials):
    folder = new_folder()
    sets.write_set(folder, "keys", KEY_SET)
    client = start_daemon(folder=folder, env=credentials).connect()
    sets.wait_for_state(client, "keys", "applied")
    emulator.inject("unplug", "mlx5_0")
    sets.wait_for_state(client, "keys", "waiting")
    emulator.inject("plug", "mlx5_0")
    sets.wait_for_state(client, "keys", "applied")
    assert client.call("dek.get", id="disk")["state"] == "ready"


def memory_of(pid):
    """All that a child can write, but for a sanitizer's vast tables."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(word, 16) for word in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 27:
                try:
                    yield os.pread(memory.fileno(), end - start, start)
                except OSError:
                    pass  # a worker has ended, and its stack has gone


def traces(secret, haystacks):
    """The pieces of a secret, bare or in base64, that occur."""
    forms = [(secret, 8), (b64(secret).encode(), 12)]
    pieces = [form[at:at + size] for form, size in forms
              for at in range(0, len(form) - size + 1, size)]
    return {piece for haystack in haystacks for piece in pieces if piece in haystack}


@pytest.mark.emulator(devices=2, arguments=["--set", "mlx5_1:crypto_wrapped=1"])
def test_no_secret_is_shown_or_left_in_memory(start_daemon, credentials, emulator):
    daemon = start_daemon({"log_level": "debug"}, env=credentials)
    client, replies = daemon.connect(), []
    secrets = {"key": KEY, "wrapped key": wrap(KEY), "credential": wrap(CREDENTIAL)}
    dek = {"pd": "pd", "key_size": 256, "key": b64(KEY)}

    def assert_gone(after):
        client.call("daemon.ping")
        memory = list(memory_of(daemon.pid))
        for name, secret in secrets.items():
            assert not traces(secret, memory), f"the {name} is in memory after {after}"
        return memory

    def attempt(text, errno=None, fds=()):
        client.send(text, fds)
        replies.append(client.receive())
        assert replies[-1].get("error", {}).get("data", {}).get("errno") == errno, replies[-1]
        assert_gone(str(text)[:200])

    def call(method, errno=None, **params):
        attempt(request(method, 1, **params), errno)

    control = random.Random(2).randbytes(16)
    client.call("pd.create", device="mlx5_0", name="pd")
    client.call("pd.create", device="mlx5_1", name="wrapping")
    client.call("mr.create", pd="pd", length=16, name="mr")
    client.call("mr.write", id="mr", data=b64(control))
    assert traces(control, assert_gone("the start")), "the scan cannot find anything"

    call("dek.create", **dek, name="dek")
    call("dek.create", pd="pd", key_size=256, systemd_credential="disk")
    with pipe_with(KEY) as pipe:
        attempt({**request("dek.create", 1, pd="pd", key_size=256, key_fd=0), "fds": 1},
                fds=[pipe.fileno()])
    for is_global in (True, False):
        call("crypto_login.create", **{**LOGIN, "device": "mlx5_1", "global": is_global}, name="in")
        call("dek.create", pd="wrapping", key_size=256, login="in", key=b64(wrap(KEY)))
        client.call("crypto_login.destroy", id="in", cascade=True)
    # So large a message is freed and wiped on a worker, after its reply.
    replies.append(client.call("txn.run", steps=[
        *[{"method": "mr.read", "params": {"id": "mr"}}] * 3000,
        {"method": "dek.create", "params": dek}]))
    wait_for(lambda: not traces(KEY, memory_of(daemon.pid)), "the key in a large message to go")
    call("dek.create", "EINVAL", **{**dek, "key_size": 128})
    call("dek.create", "EINVAL", pd="pd", kye=b64(KEY))
    call("config.apply", "EINVAL", name="keys", version=1,
         objects=[KEY_SET[0], {"kind": "dek", "name": "bare", **dek}])
    emulator.inject("fail", "mlx5_0", "create_dek")
    call("dek.create", "ENOMEM", **dek)
    text = json.dumps(request("dek.create", 1, **dek)).encode() + b"\n"
    attempt(text.replace(b"/", b"\\/"))
    attempt(text.replace(b'"pd":', b'"key": "%s", "pd":' % b64(KEY).encode()), "EINVAL")
    attempt(text.replace(b"}", b"]"), "EBADMSG")

    shown = [replies, client.list("dek"), client.call("dek.get", id="dek"),
             client.call("config.export"), client.list("event")]
    stored = [path.read_bytes() for path in daemon.folder.rglob("*") if path.is_file()]
    for name, secret in secrets.items():
        assert not traces(secret, [json.dumps(shown).encode(), *stored]), name


def test_the_daemon_dumps_no_core(start_daemon):
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    daemon = start_daemon(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (hard, hard)))
    limits = Path(f"/proc/{daemon.pid}/limits").read_text()
    assert re.search(r"core file size\s+(\w+)", limits)[1] == ("1" if hard else "0")
