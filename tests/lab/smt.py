"""Gives a sandbox a stand-in for the kernel's SMT control. Every boot begins with SMT on; only a guest keeps it off."""

import json
from pathlib import Path

from .node import Node
from .topology import Topology

SOURCE = Path(__file__).parent / "stand_ins/smt/follow_control.py"
STAND_IN = "/usr/local/lib/smt-stand-in"


def install_stand_in(node: Node, topology: str) -> None:
    """`topology` is the node's with SMT on. Install it again before a reboot that changes that."""
    node.write(f"{STAND_IN}/{SOURCE.name}", SOURCE.read_text())
    node.write(f"{STAND_IN}/views.json", json.dumps(_views(Topology.of(topology))))
    node.write(
        "/etc/systemd/system/kubelet.service.d/smt-stand-in.conf",
        f"[Service]\nExecStartPre=/usr/bin/python3 -BSE {STAND_IN}/{SOURCE.name}\n",
    )
    node.run("systemctl daemon-reload")


def _views(topology: Topology) -> dict:
    first_threads = {(cpu.socket, cpu.core): cpu for cpu in reversed(topology.cpus)}.values()
    siblings = sorted(set(topology.cpus) - set(first_threads))
    on, off = topology.kernel_view(), Topology(tuple(sorted(first_threads))).kernel_view()
    # An offline CPU stays present, and keeps its directory but for `topology`.
    off["files"].update({name: on["files"][name] for name in ("cpu/present", "cpu/possible")})
    off["files"].update({f"cpu/cpu{cpu.id}/online": "0" for cpu in siblings})
    off["files"].update({"cpu/smt/control": "off", "cpu/offline": ",".join(str(cpu.id) for cpu in siblings)})
    return {
        state: {"files": view["files"], "cpuinfo": view["proc"]["cpuinfo"]}
        for state, view in (("on", on), ("off", off))
    }
