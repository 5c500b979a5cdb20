# SPDX-License-Identifier: MIT
"""Lists of hosts, --rsh, and one command on many hosts. The logins are scripts written here."""

import json
import signal
from pathlib import Path

import pytest

from harness.cluster import path_with_rdmactl
from harness.programs import Service, program, run, wait_for

NO_LOGIN = "sh -c 'exit 255'"
GREETING = """echo '{"rdmactl":"9.9"}'; read -r request"""


def answer(output, **fields):
    message = {"command_answer": {"status": 0, "output": output, "errors": "", **fields}}
    return f"{GREETING}; printf '%s\\n' '{json.dumps(message)}'; read -r end"


@pytest.fixture
def ctl(tmp_path):
    """No daemon is in its reach unless a test names one."""
    def run_ctl(*words, rsh=NO_LOGIN, prefix=(), env=None, **options):
        return run(*prefix, program("rdmactl"), *words, cwd=tmp_path, **options,
                   env={"RDMAD_RSH": rsh, "RDMAD_SOCKET": str(tmp_path / "none"),
                        "PATH": path_with_rdmactl(), **(env or {})})

    return run_ctl


@pytest.fixture
def logins(tmp_path):
    """Makes a login that runs a piece of shell for each pattern of host names."""
    def write(cases):
        lines = "".join(f"{pattern}) {script};;\n" for pattern, script in cases.items())
        (tmp_path / "login").write_text(f'host=$1; shift\ncase $host in\n{lines}esac\n')
        return f"sh {tmp_path}/login"

    return write


def report_on(ctl, hosts, status=3, **options):
    return json.loads(ctl("--json", "-H", hosts, "status", status=status, **options).stdout)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("text, hosts, folded", [
    ("gpu[008-011]", "gpu008 gpu009 gpu010 gpu011", None),
    ("n[9-11,7], login,n9", "n9 n10 n11 n7 login", "n[7,9-11],login"),
    ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2", "r[1-2]n1,r[1-2]n2"),
    ("n[1,01,2,002]", "n1 n01 n2 n002", "n[1-2,01,002]"),
    ("n[9,010]", "n9 n010", None),
    ("me@g[1-2].dc1:22", "me@g1.dc1:22 me@g2.dc1:22", None),
    ("[::1]:22,[::2]:22,a::1,a::2", "[::1]:22 [::2]:22 a::1 a::2", None),
    ("n[5]", "n5", "n5"),
])
def test_a_list_expands_and_folds_again(ctl, text, hosts, folded):
    report = report_on(ctl, text)
    assert [item["host"] for item in report["hosts"]] == hosts.split()
    assert [group["hosts"] for group in report["groups"]] == [folded or text]


@pytest.mark.parametrize("text, complaint", [
    ("n[3-1]", "counts down"), ("n[1-]", "is not like"), ("n[]", "is not like"),
    ("n[1-2", "is not [USER@]"), ("n[a-c]", "is not [USER@]"), (",", "names no host"),
    ("n[1-8193]", "more than 8192 hosts"), ("[0-999999999999][0-999999999999]", "8192"),
    ("n" + "[1,1,1,1,1,1,1,1,1]" * 8, "repeated too"), ("n" + "[1]" * 9, "too many brackets"),
    ("a,-oProxyCommand=x", "is not"), ("me@-v", "is not"), ("-v@a", "is not"),
    ("a;b", "is not"), ("$(a)", "is not"), ("`a`@b", "is not"), ("a\x1b[2J", r"a\x1b"),
    ("./absent", "cannot be read"), ("/dev/zero", "longer than 8 MiB"),
])
def test_a_wrong_list_is_refused_before_any_login(ctl, tmp_path, text, complaint):
    assert complaint in ctl(f"--host={text}", "status", rsh="touch {}", status=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content", [
    b"n1\nn2\nn3", b"\xef\xbb\xbfn1\r\n\r\n  n2\t\r\nn3\r\n", b"n1\rn2\rn3\r", b"n1 n2 n3\n",
    b"# Gr\xf6\xdfe\nn[1-2] # it's old\nn3\n#n4\n", b'"Hostname"\n"n1"\n"n2"\nn3\xc2\xa0\n',
    b"n1 slots=8\nn1 slots=8\nn2 slots=8 max_slots=9\nn3\n", b"n1, n2,\nn3;\n;;\n",
])
def test_a_file_as_people_type_it(ctl, tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert [item["host"] for item in report_on(ctl, "@list")["hosts"]] == ["n1", "n2", "n3"]


@pytest.mark.parametrize("content, complaint", [
    (b"n1\r\n10.0.0.2 n2\r\n", "list:2: It is unclear whether 'n2' is a host"),
    (b"host,rack\nn1,r1\n", "list:1: This is a table"),
    (b"n1\n\n[gpu]\nn2\n", "list:3: '[gpu]' is a section's title"),
    ("n1\n".encode("utf-16"), "not UTF-8"),
    (b"# none\n", "names no host"),
])
def test_an_unclear_file_names_its_line(ctl, tmp_path, content, complaint):
    (tmp_path / "list").write_bytes(content)
    assert complaint in ctl("-H", "./list", "status", status=2).stderr


def test_a_bare_word_is_a_host_even_if_a_file_has_its_name(ctl, tmp_path):
    (tmp_path / "list").write_text("n1\n")
    assert "write ./list" in ctl("-H", "list", "status", status=3).stderr


@pytest.mark.parametrize("words, far", [
    (["--socket", "$(x) y", "status"], "bridge --socket-from-input"),
    (["doctor", "$(x) y"], "peer command"),
])
def test_the_far_command_has_none_of_the_users_words(ctl, tmp_path, words, far):
    for placed, expected in ("", "me@n:22"), ("-w{} --", "-wme@n:22 --"):
        ctl("--rsh", f"""sh -c 'echo "$*" >words' sh {placed}""", "-H", "me@n:22", *words, status=3)
        assert (tmp_path / "words").read_text() == f"{expected} rdmactl {far}\n"


@pytest.mark.parametrize("far", ['exec "$@"', 'exec sh -c "$*"'])
def test_arguments_arrive_as_typed_with_or_without_a_shell(ctl, logins, start_daemon, new_folder,
                                                           far):
    folder = new_folder() / "it's $HOME; `x`"
    folder.mkdir()
    daemon, rsh = start_daemon(folder=folder), logins({"*": far})
    status = ctl("-H", "a", "--socket", daemon.socket, "status", rsh=rsh).stdout
    assert f"pid {daemon.pid}" in status
    report = json.loads(ctl("--socket", daemon.socket, "region", "get", "'$(x)' *", "-H", "a,b",
                            "--json", rsh=rsh, status=1).stdout)
    assert report["groups"] == [{"hosts": "a,b", "count": 2, "status": "failure"}]
    assert "'$(x)' *" in report["hosts"][1]["error"]["message"]
    assert report["hosts"][1]["error"]["data"]["errno"] == "ENOENT"


def test_a_long_answer_arrives_whole(ctl, logins, daemon):
    report = json.loads(ctl("--socket", daemon.socket, "-H", "a[1]", "--json", "rpc", "discover",
                            rsh=logins({"*": 'exec "$@"'})).stdout)
    assert report["hosts"][0]["result"] == daemon.connect().call("rpc.discover")


def test_a_login_may_pass_its_input_through_a_filter(ctl, logins, daemon, tmp_path):
    """The filter reads the socket that the far rdmactl writes, and expects it to block."""
    report = ctl("--json", "-H", "a,b", "--socket", daemon.socket, "daemon", "ping",
                 rsh=logins({"*": 'cat 2>>complaints | "$@"'})).stdout
    assert [host["status"] for host in json.loads(report)["hosts"]] == ["ok", "ok"]
    assert (tmp_path / "complaints").read_text() == ""


@pytest.mark.parametrize("line", [
    "pd create p", "region destroy r", "region attach r", "cq poll c",
    "event report", "apply -", "selftest", "top", "events -f", "metrics --output f", "bridge",
    "call pd.destroy", "doctor --capture f", "region pull r --from c", "region save r f", "run x"])
def test_what_changes_something_or_never_ends_is_refused_on_several(ctl, tmp_path, line):
    assert "cannot run on several hosts" in ctl("-H", "a,b", *line.split(), rsh="touch {}",
                                                status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_word_leads_to_no_login_on_either_side(ctl, tmp_path):
    assert "Unknown option" in ctl("-H", "a,b", "status", "--new", rsh="touch {}", status=2).stderr
    request = {"command_line": {"words": ["-H", "a", "status", "--new"]}}
    replies = ctl("peer", "command", input=json.dumps(request) + "\n", rsh="touch {}").stdout
    assert "Unknown option" in json.loads(replies.splitlines()[1])["command_answer"]["errors"]
    assert list(tmp_path.iterdir()) == []


def test_each_way_of_not_answering_is_a_row(ctl, logins, tmp_path):
    cases = {
        "good": (answer("{}"), "ok", None),
        "dead": (r"printf 'No route\033[2J\n' >&2; exit 255", "unreachable", "said: No route"),
        "bare": ("exit 127", "no_rdmactl", "There is no rdmactl on bare"),
        "slurm": ("echo 'execve(): rdmactl: No such file or directory' >&2; exit 2", "no_rdmactl",
                  "There is no rdmactl on slurm"),
        "old": ("""echo "rdmactl: Unknown kind or command 'peer'." >&2; exit 2""", "other_version",
                "old has rdmactl 0.1.0"),
        "chatty": (r"printf 'Hi\033[2J'; read -r x", "bad_message", "prints nothing when it"),
        "hung": ("sleep 600 & echo $! >hung; wait", "timeout", "did not finish within 3 s"),
        "mute": (f"{GREETING}; sleep 600 & echo $! >mute; wait", "timeout", "did not answer"),
        "crash": (f"{GREETING}; echo Aborted >&2", "lost", "It said: Aborted"),
        "text": (f"{GREETING}; echo nonsense", "bad_message", "'nonsense', which is not a message"),
        "other": (f"""{GREETING}; echo '{{"x":1}}'""", "bad_message", "not the 'command_answer'"),
        "range": (answer("", status=256), "bad_message", "status"),
        "deep": (f"{GREETING}; echo '{'[' * 999}'", "bad_message", "not a message"),
        "no": (f"""{GREETING}; echo '{{"error":{{"cause":"Busy."}}}}'""", "refused", "no: Busy."),
    }
    rsh = logins({host: case[0] for host, case in cases.items()})
    report = json.loads(ctl("--json", "--reply-timeout=3", "-H", ",".join(cases), "status",
                            status=3, rsh=rsh).stdout)
    for item, (_, status, complaint) in zip(report["hosts"], cases.values(), strict=True):
        assert item["status"] == status, item
        assert complaint in item["error"]["message"] if complaint else item["error"] is None
    for name in "hung", "mute":
        wait_for(lambda: has_ended((tmp_path / name).read_text().strip()), "the login's child")


def test_an_endless_message_is_cut_off(ctl, logins):
    report = report_on(ctl, "a[1]", rsh=logins({"*": f"{GREETING}; exec cat /dev/zero"}))
    assert "which is the limit" in report["hosts"][0]["error"]["message"]


def test_what_another_host_prints_stays_text(ctl, logins):
    rsh = logins({"a": answer("\x1b[2J\n", errors="\x9b2J\n"), "b": r"printf '\033[2J\n' >&2"})
    for hosts, command in ("a", "doctor"), ("b", "doctor"), ("b", "status"), ("a,b", "status"):
        result = ctl("-H", hosts, command, rsh=rsh, status=None)
        printed = result.stdout + result.stderr
        assert r"\x1b[2J" in printed and printed.replace("\n", "").isprintable()


def test_hundreds_of_hosts_fit_in_few_descriptors(ctl, logins):
    rsh = logins({"n077": answer("same\nodd\n"), "*": answer("same\n")})
    output = ctl("-H", "n[001-300]", "status", rsh=rsh, prefix=["prlimit", "--nofile=40:80"]).stdout
    assert output == "n[001-076,078-300] (299 hosts)\n  same\n\nn077 (1 host)\n  same\n* odd\n"


def test_logins_end_with_an_rdmactl_that_is_killed(logins, tmp_path):
    rsh = logins({"*": "echo $$ >$host.new; mv $host.new $host; exec sleep 600"})
    near = Service([program("rdmactl"), "--rsh", rsh, "-H", "a,b", "status"], tmp_path / "log",
                   cwd=tmp_path)
    near.wait_until(lambda: (tmp_path / "a").exists() and (tmp_path / "b").exists(), "the logins")
    near.kill()
    assert near.process.returncode == -signal.SIGKILL
    for host in "ab":
        wait_for(lambda: has_ended((tmp_path / host).read_text().strip()), "the login to end")


@pytest.mark.emulator(hosts=5)
def test_the_doctor_shows_the_odd_node_among_hosts_with_other_addresses(ctl, emulator):
    def doctor(*words, status):
        return ctl("-H", "host[1-5]", "doctor", "--watch=0", *words,
                   "--ignore=memlock_too_low,memlock_limited",
                   rsh=emulator.rsh, env=emulator.env, status=status).stdout

    # Each host's note that it has no daemon names another socket.
    assert doctor(status=0).startswith("host[1-5] (5 hosts, as on host1)\n  No problem found.\n")
    emulator.inject("port-down", "host4/mlx5_1")
    usual, odd = doctor(status=1).split("\nhost4 (1 host)\n")
    assert usual.startswith("host[1-3,5] (4 hosts") and "\n*" not in usual
    assert "* failure port_down mlx5_1/1" in odd and "\n  mlx5_0 " in odd
    report = json.loads(doctor("--json", status=1))
    assert [(group["hosts"], group["status"]) for group in report["groups"]] == [
        ("host[1-3,5]", "ok"), ("host4", "failure")]
    assert len({item["result"]["ports"][0]["gid"] for item in report["hosts"]}) == 5
