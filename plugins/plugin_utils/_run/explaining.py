"""The playbook `explain`: the pods name their nodes, and only the hosts that are those nodes are visited."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .. import _explain
from .._change.diagnosis import down_finding
from .._cluster.client import Json, concurrently
from .._cluster.nodes import NodeIndex, name_of
from .._common.errors import CpuManagerError
from .._common.findings import Finding
from .._explain import NODE_NOT_READ, Question
from .._fleet.context import Context
from .._fleet.host import Host
from .._fleet.sections import add_to_report
from .._fleet.variables import PREFIX
from .._node.neighbours import SAMPLE_SECONDS
from .._node.reading import Reading
from .matching import node_of
from .targets import resolve_targets

_CANDIDATES, _QUESTION = "explain/candidates", "explain/question"


def check_request(context: Context) -> None:
    """`cpu_manager_hosts` and --limit only narrow down the hosts that we may log in to."""
    variables, task = context.variables, context.task
    if not variables.pods and not variables.manifest:
        raise CpuManagerError(
            "Nothing is given to explain.",
            f"Name pods with -e {PREFIX}pods=NAMESPACE/NAME, or a file with -e {PREFIX}manifest=PATH.",
        )
    groups, within = task.variable("groups"), set(task.variable("ansible_play_hosts_all"))
    candidates = resolve_targets(variables.hosts, groups, within) if variables.hosts else groups["all"]
    context.world.store.save(_CANDIDATES, [] if variables.pool else [host for host in candidates if host in within])


def locate(context: Context) -> None:
    if context.halted:
        return
    question = _explain.ask(context.api, context.variables.pods, context.variables.manifest)
    host_of = _hosts_of(context, question.nodes, context.world.store.load(_CANDIDATES))
    context.world.store.save(_QUESTION, (question, host_of))
    context.update_run(targets=list(host_of.values()))


def study(context: Context, host: Host) -> None:
    """A host that cannot be read does not fail the run: the API still has answers."""
    seconds = SAMPLE_SECONDS if context.variables.pods else 0
    try:
        host.reading = context.session(host).study(lambda reading: reading, neighbours_seconds=seconds)
    except CpuManagerError as error:
        host.note([_not_read(error.message, error.remedy)])
    host.advance("surveyed")
    host.decide(has_work=False)


def answer(context: Context) -> None:
    if context.halted:
        return
    question: Question
    question, host_of = context.world.store.load(_QUESTION)
    readings = {name: _reading(context, node, host_of.get(name)) for name, node in question.nodes.items()}
    api = context.api
    views = concurrently(lambda node: _explain.view_of(api, node, readings[name_of(node)]), question.nodes.values())
    answers = _explain.answer(api, question, {view.name: view for view in views})
    context.records.note(answers.findings)
    nodes = [report for view in views if (report := view.report(host_of.get(view.name, "")))]
    add_to_report(context, nodes=nodes, pods=answers.pods, workloads=answers.workloads)


def _hosts_of(context: Context, nodes: Mapping[str, Json], candidates: Sequence[str]) -> dict[str, str]:
    """By the Node's name. It is a guess from names and addresses, which the host's boot id must then prove."""
    index, guesses = NodeIndex(nodes.values()), []
    for host in candidates if nodes else ():
        explicit, address = context.task.variables_of(host, [f"{PREFIX}node_name", "ansible_host"])
        if explicit := str(explicit or "").strip():
            guesses += [(0, explicit, host)] if explicit in nodes else []
            continue
        for group in index.called([host, str(address or "")]):
            guesses += [(_doubt(node, {host, address}), name_of(node), host) for node in group]
    found: dict[str, str] = {}
    taken = set()
    for __, node, host in sorted(guesses, key=lambda guess: guess[0]):
        if node not in found and host not in taken:
            found[node] = host
            taken.add(host)
    return found


def _doubt(node: Json, names: set[str]) -> int:
    """A name that matches only without its domain is the worst guess."""
    addresses = {each.get("address") for each in (node.get("status") or {}).get("addresses") or ()}
    return 1 if name_of(node) in names else 2 if names & addresses else 3


def _reading(context: Context, node: Json, host_name: str | None) -> Reading | None:
    name, host = name_of(node), context.host(host_name) if host_name else None
    if host is None:
        if not context.variables.pool:
            remedy = f"Add it to the inventory and to {PREFIX}hosts, or set {PREFIX}node_name for its host."
            context.records.note([_not_read("No host has this Node's name or address.", remedy).on(name)])
        return None
    host.node = name
    if host.reading is None:
        return None
    try:
        node_of(host, NodeIndex([node]))
    except CpuManagerError as error:
        host.note([_not_read(error.message, error.remedy)])
        return None
    if host.reading.is_down:
        down = down_finding(host.reading.own_error, "Run the `repair` playbook on this node.")
        host.note([replace(down, severity="warning")])
    host.note(host.reading.host_findings())
    return host.reading


def _not_read(message: str, remedy: str) -> Finding:
    return NODE_NOT_READ.finding(f"The answers for this node come from the API alone. {message}", remedy)
