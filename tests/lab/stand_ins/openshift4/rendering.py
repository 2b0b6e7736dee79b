"""How the stand-in operator turns KubeletConfigs into MachineConfigs, and those into one for each pool.

Follows openshift/machine-config-operator at 7ff337a4f (main, 4.23): `MergeMachineConfigs` in
pkg/controller/common/helpers.go, and `generateKubeletIgnFiles` in pkg/controller/kubelet-config/helpers.go.
"""

import base64
import copy
import hashlib
import json

import yaml

from ...layouts.openshift4 import KUBELET_CONF, SIZING, SIZING_FILE
from .crds import GROUP

ROLE = f"{GROUP}/role"
FORBIDDEN = ("featureGates", "cgroupDriver", "clusterDNS", "clusterDomain", "failSwapOn", "memorySwap")


def matches(selector: dict | None, item: dict) -> bool:
    """An empty selector matches nothing. Of the expressions, only `In` and `Exists` are played."""
    labels = item["metadata"].get("labels", {})
    terms = [(key, [value]) for key, value in (selector or {}).get("matchLabels", {}).items()]
    terms += [(term["key"], term.get("values")) for term in (selector or {}).get("matchExpressions", ())]
    return bool(terms) and all(key in labels and (not values or labels[key] in values) for key, values in terms)


def ignition(files: dict[str, str]) -> dict:
    prefix = "data:text/plain;charset=utf-8;base64,"
    entries = [
        {"path": path, "contents": {"source": prefix + base64.b64encode(text.encode()).decode()}}
        for path, text in sorted(files.items())
    ]
    return {"ignition": {"version": "3.2.0"}, "storage": {"files": entries}}


def files_of(machine_config: dict) -> dict[str, str]:
    entries = machine_config["spec"].get("config", {}).get("storage", {}).get("files", ())
    return {each["path"]: base64.b64decode(each["contents"]["source"].partition(",")[2]).decode() for each in entries}


def objection(spec: dict) -> str | None:
    given = spec.get("kubeletConfig", {})
    if given.get("systemReserved") and spec.get("autoSizingReserved"):
        return "autoSizingReserved and systemReserved cannot be set together"
    return next((f"{name} is not allowed to be set" for name in FORBIDDEN if name in given), None)


def kubelet_files(template: str, spec: dict) -> dict[str, str]:
    """A whole kubelet.conf from the defaults and this one object, whatever other objects say."""
    given = copy.deepcopy(spec.get("kubeletConfig", {}))
    reserved = given.pop("systemReserved", {})
    files = {KUBELET_CONF: yaml.safe_dump({**yaml.safe_load(template), "cpuManagerReconcilePeriod": "0s", **given})}
    if reserved or "autoSizingReserved" in spec:
        files[SIZING_FILE] = SIZING.format(
            automatic=str(spec.get("autoSizingReserved", False)).lower(),
            memory=reserved.get("memory", "1Gi"),
            cpu=reserved.get("cpu", "500m"),
            storage=reserved.get("ephemeral-storage", "1Gi"),
        )
    return files


def render(pool: dict, machine_configs: list[dict], by_name_alone: bool = False) -> tuple[dict, dict]:
    """The pool's `spec.configuration`, and the spec of its rendered MachineConfig.

    The role worker is merged first, then all other roles together. Before 4.15 it went `by_name_alone`.
    """
    name = pool["metadata"]["name"]
    sources = [each for each in machine_configs if matches(pool["spec"]["machineConfigSelector"], each)]
    sources.sort(key=lambda each: each["metadata"]["name"])
    if not by_name_alone:
        sources.sort(key=lambda each: each["metadata"]["labels"][ROLE] != "worker")
    spec = {
        "config": ignition({path: text for each in sources for path, text in files_of(each).items()}),
        "kernelArguments": [argument for each in sources for argument in each["spec"].get("kernelArguments", ())],
    }
    units = [unit for each in sources for unit in each["spec"].get("config", {}).get("systemd", {}).get("units", ())]
    if units:
        spec["config"]["systemd"] = {"units": list({unit["name"]: unit for unit in units}.values())}
    digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:12]
    listed = [
        {"kind": "MachineConfig", "name": source} for source in sorted(each["metadata"]["name"] for each in sources)
    ]
    return {"name": f"rendered-{name}-{digest}", "source": listed}, spec
