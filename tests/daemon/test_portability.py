# SPDX-License-Identifier: MIT
"""What the build must get right for hosts that the tests do not run on."""

import re
import shutil
import sysconfig

import pytest

from harness.programs import SOURCE_DIR, program, run

FLUSH, READ, WRITE = "dsb st", "dmb oshld", "dmb oshst"


def version(text):
    return tuple(int(number) for number in text.split("."))


@pytest.mark.parametrize("library, prefix", [("libsystemd", "LIBSYSTEMD"), ("json-c", "JSONC")])
def test_configure_asks_for_the_versions_whose_symbols_are_used(library, prefix):
    accepted = re.search(rf"{library} >= ([\d.]+)", (SOURCE_DIR / "configure.ac").read_text())[1]
    symbols = run("nm", "-D", program("rdmad"), program("rdmactl")).stdout
    assert max(map(version, re.findall(rf"@{prefix}_([\d.]+)", symbols))) <= version(accepted)


def arm64_code(folder, source):
    """Each function's instructions. The host's headers serve, but for what is tied to its CPU."""
    for name, text in [("bits/wordsize.h", "#define __WORDSIZE 64\n"), ("gnu/stubs.h", "")]:
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    includes = [SOURCE_DIR, folder, f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]
    flags = run("pkg-config", "--cflags", "glib-2.0", "json-c", "libmlx5").stdout.split()
    assembly = run("clang", "--target=aarch64-linux-gnu", "-O2", "-S", "-w", "-o", "-",
                   "-D__regparm__(count)=", "-include", program("config.h"),
                   *(f"-I{path}" for path in includes), *flags,
                   SOURCE_DIR / source).stdout
    return {name: [" ".join(line.split()) for line in re.findall(r"(?m)^\t[a-z].*", body)]
            for name, body in re.findall(r"(?ms)^(\w+):.*?$(.*?)^\.Lfunc_end",
                                         re.sub(r"(?ms)^\t\.type\t\S+,@object.*", "", assembly))}


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
@pytest.mark.parametrize("source, patterns", [
    ("daemon/mlx5/devx/uar.c", {"ring": f"{FLUSH};str;{FLUSH}"}),
    ("daemon/vfio/ring.c", {"rd_ring_open": f"stu?rb;.*{WRITE};(ldr;)*str",
                            "rd_ring_drain": f"ldu?rb;{READ};.*{READ};{WRITE};(ldr;)*str"}),
    ("daemon/mlx5/queues/cqe.c", {"peek": f"ldu?rb;{READ}", "read_ring": f"ldu?rb;{READ};ld"}),
    ("daemon/mlx5/devx/umem_data.c",
     {"read_bytes": f"{READ};.*bl", "write_bytes": f"{WRITE};.*bl"}),
    ("daemon/mlx5/memory/dm_op.c", {"load": f"{FLUSH};ldr.*{FLUSH};{READ}",
                                    "store": f"{FLUSH};.*str.*{FLUSH}"}),
])
def test_arm64_orders_accesses_against_the_device(tmp_path, source, patterns):
    code = arm64_code(tmp_path, source)
    for function, pattern in patterns.items():
        accesses = [line if line.startswith(("dmb", "dsb")) else line.split()[0]
                    for line in code[function] if re.match(r"d[ms]b|ld|st|bl\b", line)]
        assert re.search(pattern, ";".join(accesses)), (function, accesses)
        assert not any("ish" in access for access in accesses)
