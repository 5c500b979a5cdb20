# SPDX-License-Identifier: MIT
"""Edits the emulator's sysfs, so that its devices look like what real hosts have."""

import shutil
from pathlib import Path

from harness.ports import device_folder


def sysfs(emulator):
    return Path(emulator.env["SYSFS_PATH"])


def write(emulator, path, text):
    """Replaces a file in one step."""
    draft = emulator.folder / "draft"
    draft.write_text(f"{text}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(path)


def function_of(emulator, device):
    return (device_folder(emulator, device) / "device").resolve()


def make_virtual(emulator, *devices, card="mlx5_0"):
    for device in devices:
        (function_of(emulator, device) / "physfn").symlink_to(function_of(emulator, card))


def make_management(emulator, device):
    """The device must be an InfiniBand one."""
    write(emulator, device_folder(emulator, device) / "board_id", "MT_0000001121")


def make_representor(emulator, device):
    for table in ("gids", "gid_attrs/types"):
        shutil.rmtree(device_folder(emulator, device) / "ports/1" / table)


def set_pcie(emulator, device, lanes):
    for kind, width in (("current", lanes), ("max", 16)):
        write(emulator, function_of(emulator, device) / f"{kind}_link_speed", "32.0 GT/s PCIe")
        write(emulator, function_of(emulator, device) / f"{kind}_link_width", width)


def add_card_without_driver(emulator, address):
    folder = sysfs(emulator) / "devices/pci0000:00" / address
    write(emulator, folder / "vendor", "0x15b3")
    write(emulator, folder / "class", "0x020700")
    (sysfs(emulator) / "bus/pci/devices" / address).symlink_to(folder)


def add_upper(emulator, lower, upper):
    net = sysfs(emulator) / "class/net"
    write(emulator, net / upper / "mtu", 1500)
    (net / lower / f"upper_{upper}").symlink_to(net / upper)
    (net / upper / f"lower_{lower}").symlink_to(net / lower)


def set_member(emulator, member, speed):
    """With a speed of -1 it is down."""
    folder = sysfs(emulator) / "class/net" / member
    write(emulator, folder / "speed", speed)
    write(emulator, folder / "bonding_slave/mii_status", "up" if speed > 0 else "down")


def make_bond(emulator, speed, second_address="0000:03:00.1"):
    """Puts mlx5_0 on bond0, whose members are emu0 and `second`."""
    net = sysfs(emulator) / "class/net"
    write(emulator, net / "bond0/bonding/mode", "802.3ad 4")
    for member in ("emu0", "second"):
        set_member(emulator, member, speed)
        add_upper(emulator, member, "bond0")
    (net / "second/device").symlink_to(f"../../{second_address}")
    emulator.inject("set", "mlx5_0", "gids=none")
    emulator.inject("gid", "mlx5_0", "3", "10.40.0.5", "roce_v2", "bond0")
