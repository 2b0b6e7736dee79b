"""Plays one round: a rollout that meets its faults, a look at each node, and the same command again."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..errors import LabError
from ..evidence import STATIC, availability
from ..node import Node
from ..playbooks import Result, Run
from ..site import Site
from ..waiting import wait_until
from ..workloads import is_ready
from . import holds, injections
from .matrix import Cell, Round

ORIGINAL = "# The administrator's.\nCLOUD_REGION=north\nKUBELET_EXTRA_ARGS=--max-pods=90\n"
CONVERTED = ORIGINAL.replace("--max-pods=90", '"--max-pods=90 --config-dir=/etc/kubernetes/kubelet.conf.d"')
LOCK = "cpu-manager-rollout-lock"
ANNOTATION = "cpu-manager.nodeops/in-progress"
_ENDS = ("committed", "aborted", "rolled_back", "rollback_failed")
_PATIENCE = 600

# The kubelet makes its socket anew once its CPU manager has accepted the state.
_START = """
touch /run/starting && systemctl daemon-reload && systemctl start kubelet
for _ in $(seq 300); do
  [ /var/lib/kubelet/device-plugins/kubelet.sock -nt /run/starting ] && started=yes && break
  sleep 0.2
done
"""
# A kubelet that was found stopped is left so, with its state, for the next run to meet.
_BOOT_TEST = f"""
was=$(systemctl is-active kubelet); state=/var/lib/kubelet/cpu_manager_state
systemctl stop kubelet; rm -f /run/state; cp -p $state /run/state
{_START}
if [ "$was" = inactive ]; then systemctl stop kubelet; rm -f $state; cp -p /run/state $state; fi
[ -n "$started" ]
"""
RESET = f"""
systemctl stop kubelet
rm -rf /run/hold /etc/kubernetes/kubelet.conf.d /var/lib/nodeops-cpu-manager /var/lib/kubelet/cpu_manager_state
{_START}
[ -n "$started" ]
"""


@dataclass(frozen=True)
class Aftermath:
    """A node after the fault, before anything is run again."""

    phase: str | None
    stopped: bool
    cordoned: bool
    env_file: str
    crashed_since_boot: bool
    boots: bool


@dataclass(frozen=True)
class Played:
    nodes: dict[Cell, Node]
    first: Result
    aftermath: dict[Cell, Aftermath]
    second: Result
    fewest_ready: int | None


def each(call: Callable, items: Iterable) -> list:
    with ThreadPoolExecutor(10) as pool:
        return list(pool.map(call, items))


def play(site: Site, cells: Round, api_path: injections.ApiPath) -> Played:
    nodes = {cell: site.node(f"n{number}") for number, cell in enumerate(cells, 1)}
    targets = [*([site.node("canary")] if len(cells) > 1 else []), *nodes.values()]
    variables = {
        **STATIC,
        "cpu_manager_hosts": ",".join(node.name for node in targets),
        "cpu_manager_api_server": api_path.url,
        "cpu_manager_report_dir": site.directory,
        # This cell has to sit the timeout out.
        "cpu_manager_verify_timeout": 45 if Cell("kubelet_fails", "applied") in cells else 180,
        "cpu_manager_reconnect_timeout": _PATIENCE,
    }
    _reset(site, targets)
    with availability(site, "web") as web:
        first = _interrupted_run(site, nodes, variables, api_path)
        aftermath = dict(zip(cells, each(_look_at, nodes.values()), strict=True))
        second = site.playbook("rollout", vars=variables)
    return Played(nodes, first, aftermath, second, web.lowest)


def _reset(site: Site, targets: list[Node]) -> None:
    def reset(node: Node) -> None:
        node.write(holds.ENV_FILE, ORIGINAL)
        node.run(RESET)
        node.wait_ready()

    for node in site.nodes:
        released = {"metadata": {"annotations": {ANNOTATION: None}}, "spec": {"unschedulable": None}}
        site.patch("node", node.node_name, released)
    each(reset, targets)

    def pods_are_back() -> bool:
        pods = site.pods("web")
        for pod in pods:
            if pod["spec"].get("nodeName") not in (None, site.node("n1").node_name):
                site.kubectl("delete", "pod", pod["metadata"]["name"], "--ignore-not-found")
                return False
        return len(pods) == 2 and all(map(is_ready, pods))

    wait_until(pods_are_back, "the pods to return to n1", _PATIENCE)


def _interrupted_run(site: Site, nodes: dict[Cell, Node], variables: dict, api_path: injections.ApiPath) -> Result:
    step, faults = next(iter(nodes)).step, {cell.fault for cell in nodes}
    in_transaction = step in holds.TRANSACTION_STEPS
    held = site.directory / "held"
    for cell, node in nodes.items() if in_transaction else ():
        holds.arm(node, cell.step)
    run = site.start_playbook("rollout", vars=variables, env=None if in_transaction else holds.environment(step, held))

    # A run waits for SSH and for the API server, so those faults pass while it runs. The others outlast it.
    with contextlib.ExitStack() as lasting, contextlib.ExitStack() as passing:
        lasting.callback(held.unlink, missing_ok=True)
        lasting.callback(lambda: run.process.poll() is None and run.kill())
        for node in nodes.values():
            lasting.callback(holds.refuse_new_settings, node, False)
            _reach(run, (lambda node=node: holds.held_process(node)) if in_transaction else held.exists)
        if step == "draining":
            _hold_the_drain(site, run, passing)

        if faults & {"controller_killed", "both_killed"}:
            run.kill()
        if "api_away" in faults:
            passing.enter_context(api_path.cut())

        def inject(cell: Cell) -> None:
            if cell.fault in injections.ON_A_NODE:
                stack = passing if cell.fault == "ssh_cut" else lasting
                stack.enter_context(injections.ON_A_NODE[cell.fault](nodes[cell]))
            holds.release(nodes[cell])

        each(inject, nodes)
        held.unlink(missing_ok=True)
        for cell, node in nodes.items():
            if in_transaction and cell.fault in ("ssh_cut", "controller_killed"):
                wait_until(lambda node=node: holds.last_phase(node) in _ENDS, f"the end on {node.name}", _PATIENCE, 1)
        if faults & {"ssh_cut", "api_away"}:
            wait_until(lambda: _has_noticed(run), "the run to notice", _PATIENCE)
        passing.close()
        return run.wait(2 * _PATIENCE)


def _reach(run: Run, is_held: Callable[[], object]) -> None:
    wait_until(lambda: is_held() or run.process.poll() is not None, "the step", _PATIENCE, 0.5)
    if not is_held():
        raise LabError(f"The run ended before the step:\n{run.output}")


def _hold_the_drain(site: Site, run: Run, stack: contextlib.ExitStack) -> None:
    """With no other node open, the first pod's replacement is Pending and the budget keeps the second."""
    others = [node.node_name for node in site.nodes if node.name != "n1"]
    site.kubectl("cordon", *others)
    stack.callback(site.kubectl, "uncordon", *others)
    (site.directory / "held").unlink()
    _reach(run, lambda: any("nodeName" not in pod["spec"] for pod in site.pods("web")))


def _has_noticed(run: Run) -> bool:
    signs = ("connection lost", "waiting for the API server")
    return run.process.poll() is not None or any(sign in run.output for sign in signs)


def _look_at(node: Node) -> Aftermath:
    since_boot = node.run("journalctl -u kubelet --boot -o cat").stdout
    return Aftermath(
        phase=holds.last_phase(node),
        stopped=node.unit()["ActiveState"] == "inactive",
        cordoned=node.is_cordoned(),
        env_file=node.read(holds.ENV_FILE),
        crashed_since_boot="Main process exited" in since_boot,
        boots=node.run(_BOOT_TEST, check=False).returncode == 0,
    )
