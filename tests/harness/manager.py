# SPDX-License-Identifier: MIT
"""A stand-in for systemd's descriptor store, so that restarts can be tested without the guest."""

import fcntl
import os
import random
import re
import socket
import sys
import threading

# Puts the passed descriptors where systemd would, and becomes the daemon.
LAUNCHER = """
import fcntl, os, sys
passed = [int(word) for word in sys.argv[1].split()]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(passed)) for fd in passed]
for fd in passed:
    os.close(fd)
for index, fd in enumerate(copies):
    os.dup2(fd, 3 + index)
if passed:
    os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(passed)))
os.execv(sys.argv[2], sys.argv[2:])
"""


INDEX, ROW_BYTES = "#index-1", 256


def is_same_file(first, second):
    """As systemd tells where the kernel has no kcmp()."""
    return (os.path.sameopenfile(first, second)
            and fcntl.fcntl(first, fcntl.F_GETFL) == fcntl.fcntl(second, fcntl.F_GETFL))


class Manager:
    """Starts daemons one after another in one folder, and keeps what they store."""

    def __init__(self, start_daemon, folder, env, settings=None):
        self.folder = folder
        self.daemon = None
        self.fatal_message = None  # kill the daemon on reading this many more
        self.denies = lambda fd: False  # as SELinux: a message with such a descriptor is dropped
        self.room = None  # as FileDescriptorStoreMax=: what does not fit is closed
        self.env = {**env, "RDMAD_SOCKET": str(folder / "rdmad.sock")}
        self._start_daemon = start_daemon
        self.settings = settings
        self._stored = []
        self._path = str(folder / "notify")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self._path)
        self._caught_up = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while (received := socket.recv_fds(self._socket, 4096, 16))[0] != b"END=1":
            fields = dict(line.split("=", 1) for line in received[0].decode().splitlines())
            if self.fatal_message and fields.keys() & {"FDSTORE", "FDSTOREREMOVE", "BARRIER"}:
                self.fatal_message -= 1
                if self.fatal_message == 0:
                    self.daemon.kill()
            self._obey(fields, received[1])

    def _obey(self, fields, fds):
        if "FDSTORE" in fields:
            if not any(map(self.denies, fds)):
                fds = [fd for fd in fds if not self._keep(fields["FDNAME"], fd)]
        for fd in fds:
            os.close(fd)
        if "FDSTOREREMOVE" in fields:
            self._drop(lambda name: name == fields["FDNAME"])
        if "CATCH_UP" in fields:
            self._caught_up.release()

    def _keep(self, label, fd):
        """Like systemd, it takes no open file twice, but it looks only among the newest."""
        if len(self._stored) == self.room or any(is_same_file(fd, other)
                                                 for _, other in self._stored[-4:]):
            return False
        self._stored.append((label, fd))
        return True

    def _drop(self, is_meant):
        for entry in [entry for entry in self._stored if is_meant(entry[0])]:
            self._stored.remove(entry)
            os.close(entry[1])

    def _tell(self, message):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(message, self._path)

    def labels(self):
        """What systemd would pass as LISTEN_FDNAMES, once all that was sent has been read."""
        self._tell(b"CATCH_UP=1")
        self._caught_up.acquire()
        return sorted(label for label, _ in self._stored)

    def _named(self):
        self.labels()
        entries = list(self._stored)
        index = dict(entries).get(INDEX)

        def name_of(label):
            if index is None or not re.fullmatch(r"#\d+", label):
                return label.removeprefix("kept-")
            return os.pread(index, ROW_BYTES, int(label[1:]) * ROW_BYTES).split(b"\0")[0].decode()

        return [(name_of(label), fd) for label, fd in entries if label != INDEX]

    def stored(self):
        """The daemon's name for each descriptor that it has stored."""
        return sorted(name for name, _ in self._named())

    def lay(self, label, fd):
        """While the daemon is away: adds a descriptor, and takes it over."""
        self._stored.append((label, fd))

    def lose(self, is_meant):
        """While the daemon is away: drops the descriptors with such names."""
        lost = {fd for name, fd in self._named() if is_meant(name)}
        labels = {label for label, fd in self._stored if fd in lost}
        self._drop(labels.__contains__)

    def relabel(self, label_of):
        """While the daemon is away: labels each as label_of(name), and drops the index."""
        relabelled = [(label_of(name), fd) for name, fd in self._named()]
        self._drop(lambda label: label == INDEX)
        self._stored = relabelled

    def records(self):
        return sorted(self.folder.glob("state/regions/*.json"))

    def start(self, **env):
        self.labels()
        entries = random.sample(self._stored, len(self._stored))
        fds = [fd for _, fd in entries]
        self.daemon = self._start_daemon(
            self.settings, self.folder, pass_fds=fds,
            env={"NOTIFY_SOCKET": self._path, **env,
                 "LISTEN_FDNAMES": ":".join(name for name, _ in entries)},
            prefix=[sys.executable, "-IS", "-c", LAUNCHER, " ".join(map(str, fds))])

    def connect(self, *arguments, **options):
        return self.daemon.connect(*arguments, **options)

    def crash(self, meanwhile=lambda: None):
        self.daemon.kill()
        meanwhile()
        self.start()

    def restart(self):
        self.daemon.stop()
        self.start()

    def stop(self):
        """As "systemctl stop", which empties the store."""
        self.daemon.stop()
        self.labels()
        self._drop(lambda name: True)

    def close(self):
        try:
            self.stop()
        finally:
            self._tell(b"END=1")
            self._thread.join()
            self._socket.close()
