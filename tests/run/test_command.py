# SPDX-License-Identifier: MIT
"""COMMAND runs as it would without "rdmactl run", or does not start."""

import os
import pty
import shutil
import signal
import subprocess

import pytest

from harness import users
from harness.programs import program, run


def under_run(*words, **options):
    return run(program("rdmactl"), "run", *words, **options)


def build(folder, name, source, *flags):
    run("cc", "-x", "c", "-", "-o", folder / name, *flags, input=source)
    return folder / name


def test_arguments_input_and_status_are_the_programs_own():
    script = 'cat; printf "[%s]" "$@"; exit 42'
    for separator in ["--"], []:
        result = under_run("--tos", 4, *separator, "sh", "-c", script, "sh", "--help", "--", "",
                           "--tos", input="typed", status=42)
        assert (result.stdout, result.stderr) == ("typed[--help][--][][--tos]", "")
    under_run("sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)


def test_the_process_inherits_what_it_would_have():
    changed = ["env", "--ignore-signal=HUP,PIPE", "--block-signal=USR2"]
    for show in (["grep", "-E", "^(Sig[BIC]|PPid|Umask)", "/proc/self/status"],
                 ["ls", "/proc/self/fd"]):
        assert run(*changed, program("rdmactl"), "run", *show).stdout == run(*changed, *show).stdout


def test_the_terminal_and_its_interrupt_reach_the_program():
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a run in the background ignores it
        os.execv(program("rdmactl"),
                 ["rdmactl", "run", "sh", "-c", "test -t 0 && echo $$; exec cat"])
    with open(terminal, "r+b", buffering=0) as keys:
        assert int(keys.readline()) == pid
        keys.write(b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT


def test_it_sets_only_what_the_options_need_and_loads_no_other_library():
    def added(*options):
        lines = set(under_run(*options, "env").stdout.splitlines()) - set(
            run("env").stdout.splitlines())
        return {line for line in lines if not line.startswith("LD_PRELOAD=")}

    assert added() == set()
    assert added("--tos", "0x68", "--sl", 3) == {
        "RDMAD_RUN_TOS=104", "RDMAD_RUN_SL=3", "UCX_IB_TRAFFIC_CLASS=104", "UCX_IB_SL=3",
        "UCX_IB_MLX5_DEVX=n"}
    maps = under_run("cat", "/proc/self/maps").stdout
    assert "rdmad-run.so" in maps and "libibverbs" not in maps and "json" not in maps


def test_dlsym_and_dlvsym_find_what_they_would_have(new_folder):
    """RTLD_NEXT depends on the caller, and UCX must be given the C library's own mmap()."""
    folder = new_folder()
    (folder / "versions").write_text("V1 { *; };")
    library = build(folder, "later.so", """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int finds_itself(void) { return dlvsym(RTLD_NEXT, "finds_itself", "V1") != 0; }
        """, "-shared", "-fPIC", f"-Wl,--version-script={folder}/versions")
    script = """if True:
        import ctypes
        libc, everything = ctypes.CDLL("libc.so.6"), ctypes.CDLL(None)
        def address(function):
            return ctypes.cast(function, ctypes.c_void_p).value
        assert not everything.finds_itself()
        assert address(everything.mmap) == address(libc.mmap)"""
    under_run("/usr/bin/python3", "-c", script,
              env={"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"})


@pytest.mark.emulator
def test_another_preloaded_wrapper_still_gets_its_calls(launcher, new_folder):
    library = build(new_folder(), "wrapper.so", """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int ibv_modify_qp(void *qp, void *attr, int mask) {
            void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
            int (*real)(void *, void *, int) = dlvsym(verbs, "ibv_modify_qp", "IBVERBS_1.1");
            puts("wrapped 1");
            return real(qp, attr, mask);
        }""", "-shared", "-fPIC")
    results, _ = launcher.run("qps init rtr marks", "--tos 8",
                              env={"LD_PRELOAD": f"{library} {launcher.env['LD_PRELOAD']}"})
    assert (results["wrapped"], results["marks"]) == (1, 0x80)


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "needs a command"),
    (["--tos", 256, "true"], 2, "--tos must be from 0 to 255"),
    (["--sl", 16, "true"], 2, "--sl must be from 0 to 15"),
    (["--toss", 1, "--", "true"], 2, "Did you mean"),
    (["--leaf", "a", "true"], 2, "--leaf needs --region"),
    (["-H", "elsewhere", "true"], 2, "on this host"),
    (["--socket", "/nowhere", "--region", "r", "true"], 3, "/nowhere"),
    (["no-such-program"], 127, "Cannot run 'no-such-program'"),
    (["/etc/passwd"], 126, "Permission denied"),
])
def test_wrong_usage(words, status, message):
    assert message in under_run(*words, status=status).stderr


def test_a_static_program_or_interpreter_is_refused(new_folder):
    folder = new_folder()
    static = build(folder, "static", "void _start(void) { __builtin_trap(); }", "-static",
                   "-nostdlib")
    script = folder / "script"
    script.write_text(f"#! {static} -x\n")
    script.chmod(0o755)
    for command in static, script:
        assert f"{static} is statically linked" in under_run(command, status=1).stderr


@pytest.mark.root
@pytest.mark.parametrize("mode, words", [(0o4755, "is set-uid"), (0o2755, "is set-gid")])
def test_a_program_that_changes_its_ids_is_refused(new_folder, mode, words):
    path = shutil.copy("/bin/true", new_folder())
    os.chmod(path, mode)
    under_run(path)
    os.chown(path, users.OBSERVER.uid, users.OBSERVER.gid)
    os.chmod(path, mode)
    is_ignored = os.statvfs(path).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in (
        subprocess.check_output(["cat", "/proc/self/status"], text=True))
    result = under_run(path, status=0 if is_ignored else 1)
    assert is_ignored or words in result.stderr
