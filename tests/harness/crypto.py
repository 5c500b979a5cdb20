# SPDX-License-Identifier: MIT
"""The emulator's test credentials, and what a device should make of keys and data."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.keywrap import aes_key_wrap

IMPORT_KEK = bytes(range(16))
CREDENTIAL = b"rdmad-emu test credential, not a secret."

# Options of the emulator, for devices that take only wrapped keys.
WRAPPED = ["--set", "crypto_wrapped=1"]


def wrap(plain):
    return aes_key_wrap(IMPORT_KEK, plain)


def xts_encrypt(key, data, sector=0, unit=512):
    def encrypt(index):
        tweak = (sector + index).to_bytes(16, "little")
        engine = Cipher(algorithms.AES(key), modes.XTS(tweak)).encryptor()
        return engine.update(data[index * unit:][:unit])

    return b"".join(encrypt(index) for index in range(len(data) // unit))
