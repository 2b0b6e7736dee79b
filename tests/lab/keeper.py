"""Holds the lab's network and control plane, clears up after each site however it ended, and ends after the last."""

import contextlib
import os
import shutil
import subprocess
import time
import traceback

from . import control_plane, linux, own_plane, places
from .api import Api, ApiError
from .control_plane import ControlPlane
from .errors import LabError
from .tickets import Ticket, locked_queue
from .waiting import wait_until

# A bridge otherwise takes the lowest address among its ports, so a new node could cut off the others.
NETWORK = f"""
link set lo up
link add {places.BRIDGE} address 02:00:0a:4d:00:01 type bridge
address add {places.API_ADDRESS}/16 dev {places.BRIDGE}
link set {places.BRIDGE} up
"""
WORKLOADS = ("deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "poddisruptionbudgets", "pods")
CLUSTER_WIDE = ("nodes", "clusterrolebindings", "clusterroles", "persistentvolumes", "priorityclasses", "crd")
AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


def delete_objects(api: Api, ticket: Ticket) -> None:
    """Take out at once what another site could notice. The namespace controller does the rest."""

    def delete(path: str, **query: str) -> None:
        with contextlib.suppress(ApiError):  # gone already
            api.request("DELETE", path, AT_ONCE, **query)

    def names(kind: str) -> list[str]:
        return [item["metadata"]["name"] for item in api.request("GET", api.path(kind), labelSelector=ours)["items"]]

    ours = f"{places.SITE_LABEL}={ticket.site}"
    nodes = names("nodes")
    for namespace in names("namespaces"):
        delete(api.path("namespaces", name=namespace))
        for kind in WORKLOADS:
            delete(api.path(kind, namespace))
    for kind in CLUSTER_WIDE:
        delete(api.path(kind), labelSelector=ours)
    for node in nodes:
        delete(api.path("leases", "kube-node-lease", node))
        for pod in api.request("GET", api.path("pods"), fieldSelector=f"spec.nodeName={node}")["items"]:
            delete(api.path("pods", pod["metadata"]["namespace"], pod["metadata"]["name"]))


def remove_nodes(ticket: Ticket) -> None:
    """Each machine, and a control plane of the site's own, sees for itself that the ticket is free, and ends."""
    plane = own_plane.place(ticket).directory
    running = [*ticket.directory.glob("nodes/*/running"), plane / "running"]
    wait_until(lambda: not any(map(linux.is_held, running)), "nodes to end", 30, 0.05)
    for directory in (ticket.directory, plane):
        shutil.rmtree(directory, ignore_errors=True)


def clear_up(plane: ControlPlane, ticket: Ticket, last: bool) -> None:
    try:
        remove_nodes(ticket)
        if not last:
            places.SHARED_PLANE.api_stopped.unlink(missing_ok=True)
            places.SHARED_PLANE.controllers_stopped.unlink(missing_ok=True)
            plane.start()
            delete_objects(plane.api, ticket)
    except (LabError, OSError):
        traceback.print_exc()  # the other sites go on


def serve(plane: ControlPlane) -> None:
    while True:
        with locked_queue() as queue:
            left = [ticket for ticket in queue if not linux.is_held(ticket.path)]
        for ticket in left:
            # One that left while it waited owns nothing, and may share its name with one that is open.
            had_turn = ticket.site and not ticket.waits_for(queue)
            if had_turn:
                clear_up(plane, ticket, last=queue == [ticket])
            with locked_queue() as now:
                if now == [ticket]:
                    plane.stop()
                    shutil.rmtree(places.SITES, ignore_errors=True)
                    linux.unmount(places.CLUSTER / "etcd")
                    shutil.rmtree(places.RUN)
                    return
                if had_turn and queue == [ticket]:
                    break  # somebody has just arrived, so the objects must go after all
                ticket.path.unlink()
        plane.tend()
        time.sleep(0.15)


def main() -> None:
    shutil.rmtree(places.CLUSTER, ignore_errors=True)  # of a keeper that was killed
    places.CLUSTER.mkdir(mode=0o700)
    places.SITES.mkdir(mode=0o700, exist_ok=True)
    linux.private_mounts()
    linux.unshare(linux.NEW_NET)
    subprocess.run(["ip", "-batch", "-"], input=NETWORK.strip(), text=True, check=True)
    control_plane.write_credentials()
    plane = ControlPlane(places.SHARED_PLANE, control_plane.commands(places.SHARED_PLANE))
    for key in (places.SSH_KEY, places.CLUSTER / "host-key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", key], check=True)
    plane.start()
    pending = places.CLUSTER / "pid"
    pending.write_text(str(os.getpid()))
    pending.rename(places.KEEPER_PID)
    serve(plane)


if __name__ == "__main__":
    main()
