"""Short ways to describe a start."""

import json

from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checkpoint import cpu_checksum

NONE_STATE = '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}


def rows(sockets=1, cores=4, threads=2):
    """Numbered as on Intel servers: every first thread, then every second."""
    places = [(socket, core, socket) for socket in range(sockets) for core in range(cores)] * threads
    return [[number, *place] for number, place in enumerate(places)]


def judge(config, version="1.34.3", **more):
    return start_verdict({"kubelet_version": version, "cpus": rows(), "config": config, **more})


def codes(verdict):
    return [finding["code"] for finding in verdict["findings"]]


def words(verdict):
    return " ".join(f"{finding['message']} {finding['remedy']}" for finding in verdict["findings"])


def static_state(shared, entries=None, layout="v2", **more):
    state = {"policyName": "static", "defaultCpuSet": shared, **({"entries": entries} if entries else {}), **more}
    return json.dumps({**state, "checksum": cpu_checksum(state, layout)})
