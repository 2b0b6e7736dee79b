"""Minimal definitions of OpenShift's kinds: names and status subresources, and no schemas.

Groups and versions follow openshift/api at 2a3d73913 (zz_generated.crd-manifests of machineconfiguration/v1 and
operator/v1) and openshift/cluster-node-tuning-operator at d2394aa81 (manifests/20-performance-profile.crd.yaml).
"""

import contextlib

from ...api import ApiError
from ...site import Site
from ...waiting import wait_until

GROUP = "machineconfiguration.openshift.io"
KINDS = {
    "KubeletConfig": GROUP,
    "MachineConfig": GROUP,
    "MachineConfigPool": GROUP,
    "Infrastructure": "config.openshift.io",
    "KubeControllerManager": "operator.openshift.io",
    "MachineConfiguration": "operator.openshift.io",
    "PerformanceProfile": "performance.openshift.io",
}
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def version_of(kind: str) -> str:
    return "v2" if kind == "PerformanceProfile" else "v1"


def path(kind: str, name: str | None = None) -> str:
    return f"/apis/{KINDS[kind]}/{version_of(kind)}/{kind.lower()}s" + (f"/{name}" if name else "")


def new(kind: str, name: str, spec: dict, **metadata: object) -> dict:
    api_version = f"{KINDS[kind]}/{version_of(kind)}"
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def install(site: Site) -> None:
    release_finalizers(site)
    establish(site, [_definition(kind, group) for kind, group in KINDS.items()])
    # Definitions that were deleted as a collection leave their objects in etcd.
    release_finalizers(site)
    for kind in KINDS:
        site.api.request("DELETE", path(kind))


def establish(site: Site, definitions: list[dict]) -> None:
    """Create definitions, once those of an earlier site have gone, and wait until they are served."""
    for definition in definitions:
        own = f"{DEFINITIONS}/{definition['metadata']['name']}"
        wait_until(lambda own=own: not _answers(site, own), f"an earlier {own} to go", 120)
    site.apply(definitions)
    for spec in (definition["spec"] for definition in definitions):
        served = f"/apis/{spec['group']}/{spec['versions'][-1]['name']}/{spec['names']['plural']}"
        wait_until(lambda served=served: _answers(site, served), served, 120)


def release_finalizers(site: Site) -> None:
    """Without an operator, they would keep the definition from being deleted."""
    with contextlib.suppress(ApiError):
        for config in site.api.request("GET", path("KubeletConfig"))["items"]:
            own = path("KubeletConfig", config["metadata"]["name"])
            site.api.request("PATCH", own, {"metadata": {"finalizers": None}}, "merge-patch+json")


def _answers(site: Site, address: str) -> bool:
    try:
        return bool(site.api.request("GET", address))
    except ApiError:
        return False


def _definition(kind: str, group: str) -> dict:
    version = {
        "name": version_of(kind),
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {} if kind == "MachineConfig" else {"status": {}},
    }
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": "Cluster", "names": names, "versions": [version]},
    }
