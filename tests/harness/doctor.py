# SPDX-License-Identifier: MIT
"""Runs rdmactl doctor, and checks what holds for every report."""

import json
import re
from pathlib import Path

import pytest

from harness.programs import SOURCE_DIR, TIMEOUT, program, run

EXIT_STATUSES = {"ok": 0, "failure": 1, "warning": 4}
SEVERITIES = {finding: severity.lower() for severity, table in re.findall(
    r"(?s)\| (Failure|Warning|Note) \| Means \|\n(.*?)\n\n",
    (SOURCE_DIR / "docs/diagnosis.md").read_text())
    for row in table.split("\n") for finding in re.findall(r"`(\w+)`", row.split("|")[1])}


def emulated(*settings, **options):
    return pytest.mark.emulator(arguments=[f"--set={setting}" for setting in settings], **options)


class Report:
    """`found` has each finding by "ID", "ID DEVICE" or "ID DEVICE/PORT", but for no_daemon."""

    def __init__(self, text, status, failing=""):
        self.json = json.loads(text)
        self.ports, self.environment = self.json["ports"], self.json["environment"]
        self.found = {}
        for finding in self.json["findings"]:
            assert finding["severity"] == (
                "failure" if finding["id"] in failing.split(",") else SEVERITIES[finding["id"]])
            assert finding["cause"] and finding["fix"] and "(null)" not in str(finding)
            name = f"{finding['id']} {finding['device']}/{finding['port']}"
            self.found[re.sub("[ /]None", "", name)] = f"{finding['cause']} {finding['fix']}"
        severities = {finding["severity"] for finding in self.json["findings"]}
        worst = next((level for level in ("failure", "warning") if level in severities), "ok")
        assert (self.json["status"], status) == (worst, EXIT_STATUSES[worst])
        self.found.pop("no_daemon", None)

    def has_only(self, *names):
        """Returns the text of the first."""
        assert set(self.found) == set(names), self.found
        return names and self.found[names[0]]

    @property
    def left_out(self):
        return {port["device"]: port["left_out"] for port in self.ports if port["left_out"]}


class Doctor:
    def __init__(self, env, socket_path):
        self.env, self.socket = env, socket_path

    def command(self, *words, watch=0, timeout=TIMEOUT / 2, memlock=0):
        """The limit that the tests inherit is left out of it, unless `memlock` says otherwise."""
        return [program("rdmactl"), "--socket", str(self.socket), "doctor", f"--watch={watch}",
                f"--timeout={timeout}", *[f"--expect-memlock={memlock}"] * (memlock is not None),
                *map(str, words)]

    def __call__(self, *words, prefix=(), user=None, **options):
        result = run(*prefix, *self.command("--json", *words, **options), env=self.env,
                     status=None, **(user.popen_options if user else {}))
        assert result.stdout, result.stderr
        failing = words[words.index("--fail-on") + 1] if "--fail-on" in words else ""
        return Report(result.stdout, result.returncode, failing)


def sysfs(emulator, path):
    return Path(emulator.env["SYSFS_PATH"], path)
