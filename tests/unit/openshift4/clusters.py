"""Pools as data, with the MachineConfigs that the lab's stand-in operator would make."""

import json

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool import Pool

from tests.lab.layouts.openshift4 import DEFAULT_SIZING, KUBELET_CONF, SIZING_FILE
from tests.lab.stand_ins.openshift4 import rendering, tuning
from tests.lab.stand_ins.openshift4.crds import GROUP, new
from tests.lab.stand_ins.openshift4.operator import GENERATED, SUFFIX, pool_selector

TEMPLATE = "kind: KubeletConfiguration\nmaxPods: 250\n"


def kubelet_config(name, settings, pool="worker", suffix="", spec=None, **metadata):
    spec = {"machineConfigPoolSelector": pool_selector(pool), "kubeletConfig": settings, **(spec or {})}
    return new("KubeletConfig", name, spec, annotations={SUFFIX: suffix}, **metadata)


def machine_config(name, role="worker", files=None, arguments=None, **metadata):
    spec = {"config": rendering.ignition(files)} if files else {"kernelArguments": arguments}
    return new("MachineConfig", name, spec, labels={rendering.ROLE: role}, **metadata)


def profile(snippet=None, role="worker", annotations=None, cpu=None, topology=None, **spec):
    """The PerformanceProfile `fast`. The `snippet` is text, or data to be written as JSON."""
    text = {} if snippet is None else {tuning.SNIPPET: snippet if isinstance(snippet, str) else json.dumps(snippet)}
    spec = {
        "cpu": {"reserved": "0-1", "isolated": "2-7", **(cpu or {})},
        "nodeSelector": {f"node-role.kubernetes.io/{role}": ""},
        **({"numa": {"topologyPolicy": topology}} if topology else {}),
        **spec,
    }
    return new("PerformanceProfile", "fast", spec, annotations={**text, **(annotations or {})})


def made_of(of_profile, mixed_cpus_gate=False):
    """What the node tuning operator writes for it."""
    (label,) = of_profile["spec"]["nodeSelector"]
    for_pool = raw_pool(label.partition("/")[2])
    config = tuning.kubelet_config(of_profile, for_pool, mixed_cpus_gate)
    config["metadata"]["annotations"] = {SUFFIX: ""}
    return [config, tuning.machine_config(of_profile), tuning.kernel_arguments(of_profile, for_pool)]


def raw_pool(name, also=(), labels=None):
    """It takes MachineConfigs of the roles in `also` too."""
    roles = [name, *also] if name in ("master", "worker") else ["worker", name, *also]
    spec = {
        "machineConfigSelector": {"matchExpressions": [{"key": rendering.ROLE, "operator": "In", "values": roles}]},
        "nodeSelector": {"matchLabels": {f"node-role.kubernetes.io/{name}": ""}},
    }
    return new(
        "MachineConfigPool", name, spec, labels={**pool_selector(name)["matchLabels"], **(labels or {})}, generation=1
    )


def raw_node(name="n1", roles=("worker",), cpus=8, version="v1.31.4", config="", architecture="amd64"):
    state = {"currentConfig": config, "desiredConfig": config, "state": "Done"}
    return {
        "metadata": {
            "name": name,
            "labels": {f"node-role.kubernetes.io/{role}": "" for role in roles},
            "annotations": {f"{GROUP}/{key}": value for key, value in state.items()},
        },
        "status": {
            "nodeInfo": {"kubeletVersion": version, "architecture": architecture},
            "capacity": {"cpu": str(cpus), "memory": "16Gi"},
            "allocatable": {"cpu": f"{cpus * 1000 - 500}m", "memory": "15Gi"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pool(*objects, name="worker", others=(), sizing=DEFAULT_SIZING, annotations=None, **node):
    """A settled pool of one node. A pool among the objects stands in for the usual one of its name."""
    given = {each["metadata"]["name"]: each for each in objects if each["kind"] == "MachineConfigPool"}
    pools = [given.get(each) or raw_pool(each) for each in dict.fromkeys([name, "worker", *others, *given])]
    before_4_15 = node.get("version", "v1.28") < "v1.28"
    configs = [each for each in objects if each["kind"] == "KubeletConfig"]
    sources = [each for each in objects if each["kind"] == "MachineConfig"]
    defaults = {KUBELET_CONF: TEMPLATE, SIZING_FILE: sizing}
    sources.append(machine_config("01-worker-kubelet", files=defaults, annotations=GENERATED))
    for config in configs:
        files = rendering.kubelet_files(TEMPLATE, config["spec"])
        owners = [{"kind": "KubeletConfig", "name": config["metadata"]["name"]}]
        for each in pools:
            if rendering.matches(config["spec"]["machineConfigPoolSelector"], each):
                role, suffix = each["metadata"]["name"], config["metadata"]["annotations"][SUFFIX]
                generated = f"99-{role}-generated-kubelet-{suffix}".rstrip("-")
                sources.append(machine_config(generated, role, files, ownerReferences=owners))
    rendered = []
    for each in pools:
        configuration, spec = rendering.render(each, sources, by_name_alone=before_4_15)
        rendered.append(new("MachineConfig", configuration["name"], spec))
        each["spec"]["configuration"] = configuration
        each["status"] = {
            "observedGeneration": 1,
            "configuration": configuration,
            "machineCount": 1,
            "updatedMachineCount": 1,
            "conditions": [{"type": "Updated", "status": "True"}],
        }
    pools[0]["metadata"]["annotations"] = annotations or {}
    nodes = [raw_node(config=rendered[0]["metadata"]["name"], **node)]
    machine_configs = {each["metadata"]["name"]: each for each in [*sources, *rendered]}
    profiles = [each for each in objects if each["kind"] == "PerformanceProfile"]
    return Pool(pools[0], pools, nodes, configs, machine_configs, profiles=profiles)
