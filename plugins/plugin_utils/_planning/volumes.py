"""Which nodes a pod's volumes allow its replacement."""

from __future__ import annotations

from collections.abc import Iterator

from .objects import Cluster, NodeTerms, Pod


def volume_constraints(cluster: Cluster, pod: Pod) -> Iterator[NodeTerms | str]:
    """For each volume the nodes that can use it, or in words why that cannot be told."""
    for claim in pod.claims:
        terms = cluster.volumes.get(cluster.claims.get((pod.namespace, claim), ""))
        yield "a volume claim that is unbound, or whose volume was not given" if terms is None else terms
    for name in pod.rules.ephemeral_volumes:
        yield _new_volume(cluster, _default_class(cluster) if name is None else name)


def _new_volume(cluster: Cluster, class_name: str) -> NodeTerms | str:
    """A generic ephemeral volume goes with its pod. So only its class matters, and not where it is today."""
    storage_class = cluster.storage_classes.get(class_name)
    if storage_class and not storage_class.provisions:
        return "a generic ephemeral volume that needs an unused PersistentVolume"
    if storage_class and storage_class.waits_for_pod:
        return storage_class.allowed_nodes
    if cluster.volumes_have_topology.get(class_name) is False:
        return ((),)
    if storage_class:
        return "a generic ephemeral volume that is placed before its pod (volumeBindingMode: Immediate)"
    return "a generic ephemeral volume whose StorageClass could not be read"


def _default_class(cluster: Cluster) -> str:
    """Of several, the API server takes the newest, and then the first by name."""
    since = {name: each.default_since for name, each in cluster.storage_classes.items()}
    defaults = sorted(name for name in since if since[name] is not None)
    return max(defaults, key=lambda name: since[name] or "", default="")
