# SPDX-License-Identifier: MIT
"""Finds and runs the programs under test, and waits for conditions."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parents[2]

# Seconds after which a wait counts as a hang. No test asserts that something is fast.
TIMEOUT = float(os.environ.get("RDMAD_TEST_TIMEOUT", 120))

SANITIZER_REPORTS = ("AddressSanitizer", "LeakSanitizer", "ThreadSanitizer", "runtime error:",
                     "-CRITICAL **")

# The environment of a program in which libmlx5, and nothing else, may leak.
LIBMLX5_LEAKS = {"LSAN_OPTIONS": f"suppressions={SOURCE_DIR}/tests/harness/libmlx5.supp"}


def in_guest():
    return os.path.exists("/run/vm/stage2")


def program(name):
    """The path of a program in $RDMAD_BUILD_DIR. The guest prefers the installed one."""
    installed = in_guest() and "/" not in name and shutil.which(name)
    path = Path(installed or Path(os.environ.get("RDMAD_BUILD_DIR", "build/test"), name))
    if not path.exists():
        pytest.fail(f"{path} is not built; set RDMAD_BUILD_DIR, and make check", pytrace=False)
    return str(path.resolve())


def is_built_with(feature):
    return f"#define HAVE_{feature} 1" in Path(program("config.h")).read_text()


def assert_no_report(output):
    """Fails if a program's output holds a complaint from a sanitizer or from GLib."""
    assert not any(report in output for report in SANITIZER_REPORTS), output


def kill_tree(pid):
    """Each is stopped first, so that it starts no child that would be missed."""
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                kill_tree(int(child))
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def run(*command, status=0, env=None, input=None, timeout=TIMEOUT, **options):
    """Runs a command to its end and requires the exit status, unless that is None."""
    options.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, env={**os.environ, **(env or {})},
                          **options) as process:
        try:
            output = process.communicate(input, timeout)
        except BaseException:
            # What it started could spin on, and slow every later test.
            kill_tree(process.pid)
            raise
    result = subprocess.CompletedProcess(process.args, process.returncode, *output)
    assert_no_report(result.stderr)
    assert status is None or result.returncode == status, (
        f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def wait_for(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class Service:
    """A background process whose output goes to a file, and which must end cleanly."""

    def __init__(self, command, log_path, env=None, **options):
        self._log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen([str(word) for word in command], stdout=log,
                                            stderr=log, stdin=subprocess.DEVNULL,
                                            env={**os.environ, **(env or {})}, **options)
        self.pid = self.process.pid
        self._ended = False

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def open_files(self):
        """What each of its descriptors stands for. One may be closed while we look."""
        targets = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        return targets

    def wait_until(self, condition, what):
        """Like wait_for(), but fails at once if the process dies."""
        def check():
            assert self.process.poll() is None, f"exit {self.process.returncode}:\n{self.log}"
            return condition()

        return wait_for(check, what)

    @contextlib.contextmanager
    def suspended(self):
        """What is sent inside reaches the process all at once."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def wait_for_exit(self):
        """Waits for the process to end by itself, and returns its status."""
        status = self.process.wait(TIMEOUT)
        self._ended = True
        assert_no_report(self.log)
        return status

    def kill(self):
        """Ends the process as a crash would."""
        self._ended = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Sends SIGTERM, and requires status 0 and no sanitizer or leak report."""
        if self._ended:
            return
        self.process.terminate()
        try:
            status = self.process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            status = "none, it ignored SIGTERM"
        self.kill()
        assert status == 0, f"exit status: {status}\n{self.log}"
        assert_no_report(self.log)
