# SPDX-License-Identifier: MIT
"""Starting, stopping and reloading a daemon that systemd does not manage."""


def test_it_starts_with_no_device(client):
    assert client.list("device") == []
