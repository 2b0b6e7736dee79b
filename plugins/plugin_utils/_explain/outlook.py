"""What a rollout does for the workloads on its nodes: which become pinned, which nearly do, and what stays shared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from .._cluster.client import ApiClient, Json, concurrently
from .._cluster.objects import namespaced
from .._kubelet.admission import Managers, read_pod
from .._planning import Cluster, NodeChange, Pinning
from .._planning.nodesets import NodeIndex, node_set
from .._planning.objects import Pod
from .._report.pinning import FuturePin, NearMiss, Outlook, SharedPool
from .causes import causes_of
from .nodes import NodeView
from .selection import workload_of

_ONE_CPU = 1000


def outlook_of(
    api: ApiClient, cluster: Cluster, changes: Mapping[str, NodeChange], pinned_today: Iterable[str], drains: bool
) -> Outlook | None:
    """Of the pods as they lie today. None if no node has the static policy after its change."""
    static = {name: change.pinning for name, change in changes.items() if change.pinning}
    if not static:
        return None
    managers = cache(lambda pinning: Managers(pinning.rules))
    by_node = {name: managers(pinning) for name, pinning in static.items()}
    pods = [pod for pod in cluster.pods if pod.node in static and pod.state != "completed"]
    # A pod that the kubelet would reject has a finding of its own.
    admitted = [pod for pod in pods if not by_node[str(pod.node)].misaligned(pod.requests.needs)]
    cpus = {pod: by_node[str(pod.node)].cpus_wanted(pod.requests.needs) for pod in admitted}

    today = set(pinned_today)
    stay_static = {*static, *today.difference(changes)}
    pinned = [pod for pod in admitted if cpus[pod] and _keeps_running_pinned(pod)]
    nearly = [pod for pod in admitted if not cpus[pod] and pod.requests.cpu >= _ONE_CPU]
    return {
        "pinned": list(_pins(cluster, [pod for pod in pinned if pod.node not in today], cpus, stay_static, drains)),
        "nearly": _near_misses(api, nearly, static),
        "shared_pools": _shared_pools(static, cpus),
    }


def _keeps_running_pinned(pod: Pod) -> bool:
    containers = pod.requests.needs.containers if pod.requests.needs else ()
    return any(each.kind != "init" and each.millicores % _ONE_CPU == 0 for each in containers)


def _by_workload(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """By a name that `explain` takes."""
    found: dict[str, list[Pod]] = {}
    for pod in pods:
        name = str(pod)
        if pod.owner and not pod.is_static:
            kind, owner = workload_of(*pod.owner, pod.labels)
            name = f"{pod.namespace}/{kind.lower()}/{owner}"
        found.setdefault(name, []).append(pod)
    return dict(sorted(found.items()))


def _pins(
    cluster: Cluster, pods: Sequence[Pod], cpus: Mapping[Pod, int], static: set[str], drains: bool
) -> Iterator[FuturePin]:
    nodes = list(cluster.nodes.values())
    index = NodeIndex(nodes)
    others = node_set(number for number, node in enumerate(nodes) if node.name not in static and not node.down)
    drains = drains and len(nodes) > 1
    for name, own in _by_workload(pod for pod in pods if not (drains and pod.on_drain == "vanishes")).items():
        pod = own[0]
        elsewhere = others & index.selected(pod.rules.node_terms) & index.tolerated(pod.rules.tolerations)
        may_leave = drains and pod.on_drain == "moves" and bool(elsewhere)
        yield {"name": name, "pods": len(own), "cpus_each": cpus[pod], "may_land_unpinned": may_leave}


def _near_misses(api: ApiClient, pods: Sequence[Pod], static: Mapping[str, Pinning]) -> list[NearMiss]:
    """The planner keeps no containers, so one pod of each workload is read again."""

    def near_miss(workload: tuple[str, list[Pod]]) -> NearMiss | None:
        name, own = workload
        node, path = str(own[0].node), namespaced(own[0].namespace, "pods")
        for manifest in api.items(path, fieldSelector=f"metadata.name={own[0].name}"):
            for cause in causes_of(manifest, NodeView(node, static[node].rules)) if _is_large(manifest) else ():
                return NearMiss(name=name, pods=len(own), code=cause.code, message=cause.message, remedy=cause.remedy)
        return None

    return [found for found in concurrently(near_miss, _by_workload(pods).items()) if found]


def _is_large(manifest: Json) -> bool:
    containers = read_pod(manifest, "").containers
    return any(kind != "init" and dict(amounts).get("cpu", 0) >= _ONE_CPU for __, kind, amounts in containers)


def _shared_pools(static: Mapping[str, Pinning], cpus: Mapping[Pod, int]) -> list[SharedPool]:
    pools: dict[str, SharedPool] = {}
    for name, pinning in sorted(static.items()):
        online = pinning.topology.online
        shared = online - pinning.reserved_cpus if pinning.strict_cpu_reservation else online
        pools[name] = {"node": name, "cpus": len(online), "shared_cpus": len(shared), "requested_millicores": 0}
    for pod, count in cpus.items():
        pool = pools[str(pod.node)]
        pool["shared_cpus"] = max(pool["shared_cpus"] - count, 0)
        pool["requested_millicores"] += max(pod.requests.cpu - _ONE_CPU * count, 0)
    return list(pools.values())
