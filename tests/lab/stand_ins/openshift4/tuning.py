"""What the stand-in node tuning operator makes of a PerformanceProfile.

Follows openshift/cluster-node-tuning-operator at d2394aa81 (main):

- pkg/apis/performanceprofile/v2/performanceprofile_validation.go: `validateCPUs`, `validateNUMA`
- pkg/performanceprofile/controller/performanceprofile/components/kubeletconfig/kubeletconfig.go: `New`
- the same directory's profile/profile.go, and machineconfig/machineconfig.go for one of its many files
- assets/performanceprofile/tuned/openshift-node-performance: three of the arguments under `[bootloader]`
- pkg/operator/controller.go: `syncMachineConfig`

Dynamic resource allocation is not played. Quantities are whole numbers of Ki, Mi or Gi.
"""

import itertools
import json

from . import crds, rendering

SNIPPET = "kubeletconfig.experimental"
PAUSE = "performance.openshift.io/pause-reconcile"
RUNTIMES_CONF = "/etc/crio/crio.conf.d/99-runtimes.conf"

_LISTS = ("reserved", "isolated", "offlined", "shared", "ovsDpdk")
_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
_EVICTION = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "imagefs.available": "15%",
    "nodefs.inodesFree": "5%",
}


def cpus(profile: dict, *lists: str) -> set[int]:
    parts = [part.split("-") for name in lists for part in profile["spec"]["cpu"].get(name, "").split(",") if part]
    return {cpu for part in parts for cpu in range(int(part[0]), int(part[-1]) + 1)}


def objection(profile: dict) -> str | None:
    """The webhook's."""
    for name in ("reserved", "isolated"):
        if not cpus(profile, name):
            return f"{name} CPUs can not be empty"
    for first, second in itertools.combinations(_LISTS, 2):
        if cpus(profile, first) & cpus(profile, second):
            return f"{first} and {second} cpus overlap"
    known = profile["spec"].get("numa", {}).get("topologyPolicy", "none") in _POLICIES
    return None if known else "unrecognized value for topologyPolicy"


def pool_of(profile: dict, pools: list[dict]) -> dict:
    (role,) = profile["spec"]["nodeSelector"]
    (pool,) = (each for each in pools if role in each["spec"]["nodeSelector"]["matchLabels"])
    return pool


def kubelet_config(profile: dict, pool: dict, mixed_cpus_gate: bool = False) -> dict:
    spec = profile["spec"]
    config = json.loads(profile["metadata"].get("annotations", {}).get(SNIPPET, "{}"))
    config.update(apiVersion="kubelet.config.k8s.io/v1beta1", kind="KubeletConfiguration")
    config.update(cpuManagerPolicy="static", cpuManagerReconcilePeriod="5s", topologyManagerPolicy="best-effort")
    config["evictionHard"] = {**_EVICTION, **config.get("evictionHard", {})}
    for name in ("kubeReserved", "systemReserved"):
        config.setdefault(name, {}).setdefault("memory", "500Mi")
    mixed = mixed_cpus_gate and spec.get("workloadHints", {}).get("mixedCpus")
    config["reservedSystemCPUs"] = _listed(cpus(profile, "reserved", "ovsDpdk", *(["shared"] if mixed else [])))

    policy = config["topologyManagerPolicy"] = spec.get("numa", {}).get("topologyPolicy", "best-effort")
    if policy in ("restricted", "single-numa-node"):
        config["memoryManagerPolicy"] = "Static"
        amounts = [config[name]["memory"] for name in ("kubeReserved", "systemReserved")]
        total = sum(map(_kibibytes, [*amounts, config["evictionHard"]["memory.available"]]))
        memory = f"{total}Ki" if total % 1024 else f"{total // 1024}Mi"
        config.setdefault("reservedMemory", [{"numaNode": 0, "limits": {"memory": memory}}])
    if policy == "single-numa-node":
        config.setdefault("cpuManagerPolicyOptions", {}).setdefault("full-pcpus-only", "true")

    selector = {"matchLabels": spec.get("machineConfigPoolSelector") or pool["metadata"]["labels"]}
    made = {"machineConfigPoolSelector": selector, "kubeletConfig": config}
    return crds.new("KubeletConfig", f"performance-{profile['metadata']['name']}", made, **_owned_by(profile))


def machine_config(profile: dict) -> dict:
    text = f'[crio.runtime]\ninfra_ctr_cpuset = "{profile["spec"]["cpu"]["reserved"]}"\n'
    spec, name = {"config": rendering.ignition({RUNTIMES_CONF: text})}, f"50-performance-{profile['metadata']['name']}"
    return crds.new("MachineConfig", name, spec, labels=_role(profile), **_owned_by(profile))


def kernel_arguments(profile: dict, pool: dict) -> dict:
    """The MachineConfig that is written once TuneD on every node of the pool has worked out the same arguments."""
    isolated = _listed(cpus(profile, "isolated", "ovsDpdk"))
    flags = "managed_irq" if profile["spec"]["cpu"].get("balanceIsolated", True) else "domain,managed_irq"
    arguments = ["nohz=on", f"rcu_nocbs={isolated}", f"isolcpus={flags},{isolated}"]
    spec = {"kernelArguments": [*arguments, *profile["spec"].get("additionalKernelArgs", ())]}
    return crds.new("MachineConfig", f"50-nto-{pool['metadata']['name']}", spec, labels=_role(profile))


def _role(profile: dict) -> dict:
    (label,) = profile["spec"]["nodeSelector"]
    return profile["spec"].get("machineConfigLabel") or {rendering.ROLE: label.partition("/")[2]}


def _owned_by(profile: dict) -> dict:
    owner = {"apiVersion": profile["apiVersion"], "kind": profile["kind"], "controller": True}
    return {"ownerReferences": [{**owner, "name": profile["metadata"]["name"], "uid": profile["metadata"].get("uid")}]}


def _listed(numbers: set[int]) -> str:
    runs = [[cpu for _, cpu in run] for _, run in itertools.groupby(enumerate(sorted(numbers)), lambda n: n[1] - n[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _kibibytes(amount: str) -> int:
    return int(amount[:-2]) * 1024 ** ("Ki", "Mi", "Gi").index(amount[-2:])
