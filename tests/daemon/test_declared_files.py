# SPDX-License-Identifier: MIT
"""Files as people type them, in rdmad --check, the daemon and rdmactl; and rdmactl's plans."""

import json

import pytest

from harness.programs import program, run
from harness.sets import leaves, qos, reload, text_of, write_set

TYPED = """\
// Größe zählt 🙂
{
  version: 1,   # the only one
  "name": "qos-\\u00e9\\ud83d\\ude42",
  'objects': [
    /* The root stands
       for the link. */
    {"kind": "Sched_Node",\u00a0"name": "root", "device": "mlx5_0",},
    {"kind": "sched_leaf", "name": "backup", "parent": "root",
     "bw_share": 0x3, "max_avg_bw": "4 Gbit/s"},
  ],
}"""


def saved_forms(text):
    yield text.encode()
    yield text.replace("\n", "\r\n").encode("utf-8-sig")
    yield text.replace("\n", "\r").encode()
    yield text.encode() + b"\x1a"


def check(folder, settings="{}", status=1):
    (folder / "rdmad.json").write_text(settings)
    return run(program("rdmad"), "--check", "--config", folder / "rdmad.json", status=status).stderr


def test_every_saved_form_means_the_same(daemon, emulator):
    path = daemon.folder / "typed.json"
    for index, form in enumerate(saved_forms(TYPED)):
        path.write_bytes(form)
        plan = daemon.ctl_json("apply", path)
        assert (plan["name"], len(plan["changes"])) == ("qos-é🙂", 0 if index else 2)
    assert leaves(emulator) == [(3, 4000)]


def test_every_saved_form_counts_lines_alike(new_folder):
    folder = new_folder()
    paths = []
    for index, form in enumerate(saved_forms(TYPED.replace("4 Gbit/s", "fast"))):
        paths.append(write_set(folder, f"form{index}", ""))
        paths[-1].write_bytes(form)
    output = check(folder)
    for path in paths:
        assert f'{path}:10: sched_leaf "backup": "max_avg_bw" must be' in output


@pytest.mark.parametrize("content, line, byte", [
    ("\ufeff{}".encode("utf-16-le"), 1, "ff"),
    ("\ufeff{}".encode("utf-16-be"), 1, "fe"),
    ("{}".encode("utf-16-le"), 1, "00"),
    ("{}".encode("utf-32-be"), 1, "00"),
    ("{\r\n\r// Größe\n}".encode("cp1252"), 3, "f6"),
    ('{\n"name": "é"}'.encode("cp1252"), 2, "e9"),
    ("{}\n# é".encode()[:-1], 2, "c3")])
def test_what_is_not_utf_8_is_refused_with_its_line(tmp_path, content, line, byte):
    path = tmp_path / "file.json"
    path.write_bytes(content)
    rdmactl = program("rdmactl"), "--socket", tmp_path / "none"
    for result in (run(program("rdmad"), "--check", "--config", path, status=1),
                   run(*rdmactl, "apply", path, status=2),
                   run(*rdmactl, "call", "a.b", f"@{path}", status=2)):
        assert (f"{path}:{line}: There is a byte 0x{byte} on this line, so the file is not UTF-8"
                in result.stderr)
        assert "Save the file as UTF-8." in result.stderr


SYNTAX_FAULTS = [
    ('{"objects": [\n{"kind": "pd"\n"name": "p"}]}', "2: objects[0].kind: A comma is missing"),
    ('{"objects": [\n{"a": 1,\n "a": 2}]}', "3: objects[0].a: This field was already given on"),
    ('{"objects": [\n{"a": 4Gbit}]}', "2: objects[0].a: 4Gbit is neither a number"),
    ('{"objects": [\n{"a": 4 Gbit}]}', "2: objects[0].a: There is a G where a comma"),
    ('{"objects": [\n{"a": 010}]}', "2: objects[0].a: 010 could be decimal or octal"),
    ('{"objects": [\n{“a”: 1}]}', "2: objects[0]: There is a “ where the name of a field"),
    ('{"objects": [\n{"a": "b}\n]}', "2: objects[0].a: This string has no closing quote"),
    ('{"objects": [\n{"a": "\\u0000"}]}', "2: objects[0].a: This backslash"),
    ('{"objects": [\n{"a" 1}]}', "2: objects[0].a: There is a 1 where a colon"),
    ('{"objects": [\n,]}', "2: objects[0]: There is a , where a value"),
    ('{\n"objects": [\n{}\n', "2: objects: This [ has no closing ]"),
    ('{"objects": []\n/* }', "2: objects: This comment has no closing"),
    ('{"objects": []}\n}', "2: There is a } where the end of the file"),
    ('{"objects": []}\n\0', "2: There is a byte 0x00"),
    ("\n[]", "2: There is a [ where the opening {"),
    ('{"a":' + "[" * 100, "1: a" + "[0]" * 31 + ": This is nested more than 32"),
    ('{"objects": [],\n"object": 1}', '2: "object" is not a known field'),
    ('{"objects": [],\n"version": 2}', '2: "version" is 2'),
]


def test_check_names_file_line_and_field(new_folder):
    folder = new_folder()
    paths = [write_set(folder, f"f{index}", text) for index, (text, _) in enumerate(SYNTAX_FAULTS)]
    output = check(folder)
    for path, (_, message) in zip(paths, SYNTAX_FAULTS):
        assert f"{path}:{message}" in output


def test_check_reports_the_settings_and_each_entry_at_once(new_folder):
    folder = new_folder()
    write_set(folder, "qos", qos(storage={"bw_share": "x"}, root={"devise": "mlx5_0"}))
    lines = check(folder, '{"limits": {\n"objects": -1}}').splitlines()
    assert len(lines) == 3
    assert 'rdmad.json:2: "limits.objects" must be' in lines[0]
    assert "qos.json:2: " in lines[1] and "qos.json:4: " in lines[2]


def test_check_looks_across_files(new_folder):
    folder = new_folder()
    write_set(folder, "leaves", qos(root=None))
    assert 'leaves.json:2: sched_leaf "storage": "parent" is "root", and nothing' in check(folder)
    write_set(folder, "root", qos(storage=None, backup=None))
    assert check(folder, "// nothing yet", status=0) == ""
    write_set(folder, "twin", qos(backup={"bw_share": 1}))
    assert "twin.json:3: " in check(folder)


def test_check_skips_only_backups_without_a_word(new_folder):
    folder = new_folder()
    files = write_set(folder, "qos", qos()).parent
    for name in (".qos.json.swp", "#qos.json#", "qos.json~", "qos.json.bak", "qos.json.rpmnew",
                 "qos.json.rpmsave", "qos.json.dpkg-old", "qos.json.ucf-dist", "old.yaml.off"):
        (files / name).write_text("{")
    assert check(folder, status=0) == ""
    for name in "README", "qos.yaml":
        (files / name).write_text("{")
        assert f"{files / name}: It is skipped" in check(folder, status=0)
    for name in "a.yaml", "a.yml", "a.jsonc", "a.json5", "a.JSON", "a.conf", "a.json.txt":
        (files / name).write_text("{}")
        assert f"{files / name}: It is not applied" in check(folder)
        (files / name).unlink()


def test_check_names_every_misspelt_reference_and_suggests_for_the_first(new_folder):
    folder = new_folder()
    typos = [{"kind": "sched_leaf", "name": f"leaf{index}", "parent": "rot"} for index in range(99)]
    write_set(folder, "qos", qos(storage=None, backup=None) + typos)
    output = check(folder)
    assert (output.count("nothing of that name"), output.count('Did you mean "root"')) == (99, 16)


def test_settings_are_typed_too_and_bad_ones_change_nothing(daemon, client):
    def limit():
        return client.call("daemon.status")["limits"]["pinned_bytes"]

    daemon.config.write_text('{"log_level": "INFO", //\r\n"limits": {pinned_bytes: "1 GiB",},}',
                             encoding="utf-8-sig")
    reload(daemon, client)
    assert limit() == 1 << 30
    daemon.config.write_text('{"limits": {"objects": "77", "pinned_bytes": "1GiB"}}')
    reload(daemon, client)
    assert client.call("daemon.status")["limits"]["objects"] == 77
    daemon.config.write_text('{"limits": {"pinned_bytes": "2GiB"},\n"log_levl": "info"}')
    reload(daemon, client)
    assert limit() == 1 << 30
    assert f'{daemon.config}:2: "log_levl" is not a known field. Did you mean' in daemon.log


def test_the_daemon_does_not_start_with_bad_settings(new_folder):
    folder = new_folder()
    (folder / "bad.json").write_text("{")
    for name in "bad.json", "absent.json":
        path = folder / name
        result = run(program("rdmad"), "--socket", folder / "s", "--config", path, status=1)
        assert str(path) in result.stderr


def test_rdmactl_shows_the_plan(daemon, emulator):
    path = daemon.folder / "qos.json"
    path.write_text(text_of(qos(old={"kind": "pd", "device": "mlx5_0"})))
    assert daemon.ctl("apply", path).stdout.endswith("qos: 4 created.\n")
    assert daemon.ctl("apply", path).stdout == "qos: no changes, 4 as declared.\n"
    path.write_text(text_of(qos(
        storage={"parent": "mid"}, backup={"bw_share": 5, "max_avg_bw": "2.5Gbit"},
        mid={"kind": "sched_node", "parent": "root"}, far={"kind": "pd", "device": "mlx5_7"})))
    assert daemon.ctl("apply", "--dry-run", path).stdout == """\
  + create   sched_node  mid      parent root
  ! replace  sched_leaf  storage  parent root -> mid  (its parent cannot be changed in place)
  ~ modify   sched_leaf  backup   bw_share 3 -> 5, max_avg_bw 4 Gbit/s -> 2.5 Gbit/s
  - destroy  pd          old
  ? wait     pd          far      for mlx5_7
qos: 1 to create, 1 to modify, 1 to replace, 1 to destroy, 1 waiting, 1 as declared. \
This was a dry run.
"""
    daemon.ctl("apply", path)
    assert daemon.ctl("config", "list").stdout.splitlines()[1].split() == [
        "qos", "waiting", "4/5", "mlx5_7"]
    assert daemon.ctl("config", "remove", "qos").stdout.endswith("qos: 4 destroyed.\n")


def test_rdmactl_export_applies_back_under_any_file_name(daemon, emulator):
    daemon.ctl("apply", "--name", "qos", "-", input=text_of(qos()))
    path = daemon.folder / "saved.json"
    path.write_text(daemon.ctl("export").stdout)
    assert json.loads(path.read_text()) == daemon.ctl_json("export", "qos")
    assert daemon.ctl("apply", path).stdout == "qos: no changes, 3 as declared.\n"


@pytest.mark.parametrize("text, status, message", [
    ('{"objects": [\n}', 2, "2: objects[0]: There is a }"),
    ('{"objects": [],\n"force": true}', 2, '2: "force" is not a known field'),
    ("", 2, '1: "objects" is required'),
    (text_of(qos(backup={"bw_share": "x"})), 1, '3: sched_leaf "backup": "bw_share" must be'),
], ids=["syntax", "option", "empty", "value"])
def test_rdmactl_names_the_line(daemon, text, status, message):
    path = daemon.folder / "bad.json"
    path.write_text(text)
    assert f"{path}:{message}" in daemon.ctl("apply", path, status=status).stderr
