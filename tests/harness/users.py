# SPDX-License-Identifier: MIT
"""The people in the tests. They borrow accounts and groups that every distribution has."""

import contextlib
import grp
import os
import pwd
from typing import NamedTuple

USER_GROUP = "users"
ADMIN_GROUP = "adm"


class User(NamedTuple):
    name: str
    group: str = ""  # a supplementary group, which decides the role

    @property
    def uid(self):
        return pwd.getpwnam(self.name).pw_uid

    @property
    def gid(self):
        return pwd.getpwnam(self.name).pw_gid

    @property
    def groups(self):
        return [grp.getgrnam(self.group).gr_gid] if self.group else []

    @property
    def popen_options(self):
        """Keyword arguments that start a process as this user."""
        return {"user": self.uid, "group": self.gid, "extra_groups": self.groups}


FIRST_USER = User("daemon", USER_GROUP)
SECOND_USER = User("bin", USER_GROUP)
ADMIN = User("games", ADMIN_GROUP)
OBSERVER = User("nobody")


@contextlib.contextmanager
def acting_as(user):
    """Lends this process the user's effective ids, which the kernel records at connect()."""
    groups, gid = os.getgroups(), os.getegid()
    os.setgroups(user.groups)
    os.setegid(user.gid)
    os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
