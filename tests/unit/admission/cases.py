"""Short ways to write a case for `pin_verdict`, and to read its answer."""

from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict

STATIC_MEMORY = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]}


def container(name: str, cpu=None, memory="64Mi", sidecar=False, **more) -> dict:
    resources = {} if cpu is None else {"limits": {"cpu": cpu, "memory": memory, **more}}
    return {"name": name, "resources": resources, **({"restartPolicy": "Always"} if sidecar else {})}


def pod(*containers, uid=None, **spec) -> dict:
    """A bare amount of CPU stands for a Guaranteed container; the first is called c0."""
    listed = [each if isinstance(each, dict) else container(f"c{n}", each) for n, each in enumerate(containers)]
    return {"metadata": {"uid": uid}, "spec": {"containers": listed, **spec}}


def machine(numa_nodes: int = 2, cores: int = 4, sockets: int | None = None) -> dict:
    """Two threads a core, numbered side by side. By default 0-7 are on NUMA node 0 and 8-15 on 1."""
    places = [
        (numa * (sockets or numa_nodes) // numa_nodes, core, numa)
        for numa in range(numa_nodes)
        for core in range(cores)
    ]
    return {
        "cpus": [[2 * index + thread, *place] for index, place in enumerate(places) for thread in (0, 1)],
        "numa_memory": dict.fromkeys(range(numa_nodes), "4Gi"),
    }


def case(*pods: dict, version: str = "1.34.3", config: dict | None = None, **more) -> dict:
    config = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1", **(config or {})}
    return {"kubelet_version": version, **machine(), "config": config, "pods": list(pods), **more}


def fates(*pods: dict, **more) -> list:
    """For each pod its rejection, or what each container gets: CPUs or a code. None and the code for a doubt."""
    return [_fate(each) for each in pin_verdict(case(*pods, **more))["pods"]]


def _fate(verdict: dict):
    if verdict["admitted"] is None:
        return None, verdict["doubt"]["code"]
    return verdict["reason"] or [each["cpus"] or each["why_not"] for each in verdict["containers"].values()]


def as_observed(pod: dict) -> dict:
    """A pod's verdict in the form of a recording."""
    if not pod["admitted"]:
        return {"admitted": pod["admitted"], "reason": pod["reason"]}
    return {"admitted": True, "cpus": {name: each["cpus"] for name, each in pod["containers"].items() if each["cpus"]}}


def disagreements(case: dict, pods: list[dict], observed: list[dict]) -> list[tuple]:
    """Only a kubelet up to 1.21, which picks some CPUs by chance, excuses "cannot tell"."""
    found = []
    for index, (pod, seen) in enumerate(zip(pods, observed, strict=True)):
        if pod["doubt"] and int(case["kubelet_version"].split(".")[1]) <= 21:
            agrees = pod["admitted"] is None or (pod["admitted"], pod["reason"]) == (
                seen["admitted"],
                seen.get("reason"),
            )
        else:
            agrees = as_observed(pod) == seen
        if not agrees:
            found.append((index, as_observed(pod), seen))
    return found
