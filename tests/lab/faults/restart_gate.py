"""Holds a rollout while one node's kubelet starts."""

import contextlib

from ..waiting import wait_until

GATE = "/etc/systemd/system/kubelet.service.d/gate.conf"


@contextlib.contextmanager
def held_at(site, node, variables, env=None):
    """Starts a rollout, and keeps it at this node's restart until the end of the block."""
    node.write(GATE, "[Service]\nExecStartPre=/bin/sh -c 'touch /run/held; until [ -e /run/go ]; do sleep 0.1; done'\n")
    node.run("rm -f /run/held /run/go; systemctl daemon-reload")
    run = site.start_playbook("rollout", vars=variables, env=env)
    try:
        wait_until(lambda: node.exists("/run/held") or run.process.poll() is not None, "the restart", 600)
        yield run
    finally:
        node.run("touch /run/go")
