"""The roles of examples/rbac.yml, under names of a site's own."""

import yaml

from . import places

MANIFEST = places.CHECKOUT / "examples/rbac.yml"
GROUP = "rbac.authorization.k8s.io"
BIND_IN = "cpu-manager.nodeops/bind-in"


def manifest() -> list[dict]:
    return list(yaml.safe_load_all(MANIFEST.read_text()))


def bound_roles() -> list[str]:
    """What the manifest's own service account gets."""
    return [item["roleRef"]["name"] for item in manifest() if "roleRef" in item]


def role(name: str, site: str, own_namespace: str) -> dict:
    """A site keeps its lock and its probe in its own namespace."""
    (found,) = (item for item in manifest() if "rules" in item and item["metadata"]["name"] == name)
    metadata = found["metadata"]
    metadata["name"] = f"lab-{site}-{name}"
    if metadata.get("namespace") == "kube-system":
        metadata["namespace"] = own_namespace
    elif metadata.get("annotations", {}).get(BIND_IN) == "default":
        metadata["annotations"][BIND_IN] = own_namespace
    return found


def namespace_of(role: dict) -> str | None:
    """Where it is to be bound; None for the whole cluster."""
    metadata = role["metadata"]
    return metadata.get("namespace") or metadata.get("annotations", {}).get(BIND_IN)


def binding(role: dict, user: str) -> dict:
    name, namespace = role["metadata"]["name"], namespace_of(role)
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "roleRef": {"apiGroup": GROUP, "kind": role["kind"], "name": name},
        "subjects": [{"apiGroup": GROUP, "kind": "User", "name": user}],
    }
