# SPDX-License-Identifier: MIT
"""A file that is not JSON is told so, wherever one is read."""

import pytest

from harness.programs import program, run

FORMATS = [
    ("limits:\n  objects: 5\n", 1, "YAML"),
    ("# settings\n\n---\nobjects: []\n", 3, "YAML"),
    ("%YAML 1.2\n---\n", 1, "YAML"),
    ("- kind: pd\n", 1, "YAML"),
    ("log-level: debug\n", 1, "YAML"),
    ("[limits]\nobjects = 5\n", 1, "INI or TOML"),
    ('[[objects]]\nkind = "pd"\n', 1, "INI or TOML"),
    ('# settings\nlog_level = "debug"\n', 2, "INI or TOML"),
    ("; settings\n[limits]\n", 1, "INI"),
    ('<?xml version="1.0"?>\n<rdmad/>\n', 1, "XML"),
]


def complaints(path):
    """About the file as settings, and as a set for rdmactl apply."""
    return [run(program("rdmad"), "--check", "--config", path, status=None).stderr,
            run(program("rdmactl"), "--socket", path.parent / "none", "apply", path,
                status=2).stderr]


@pytest.mark.parametrize("text, line, name", FORMATS)
def test_the_format_is_named(tmp_path, text, line, name):
    path = tmp_path / "file.json"
    path.write_text(text)
    cause = f"This looks like {name}, but the file must be JSON."
    for complaint in complaints(path):
        assert f"{path}:{line}: {cause}" in complaint
    assert cause in run(program("rdmactl"), "--socket", tmp_path / "none", "call", "a.b",
                        f"@{path}", status=2).stderr


@pytest.mark.parametrize("text, cause", [
    ('"objects": []\n}', "its opening { is missing"),
    ("limits {\n}", 'must be one JSON object, but starts with "limits"'),
    ('[{"kind": "pd"}]', "where the opening { of a JSON object should be")])
def test_no_format_is_blamed_for_other_faults(tmp_path, text, cause):
    path = tmp_path / "file.json"
    path.write_text(text)
    for complaint in complaints(path):
        assert cause in complaint
