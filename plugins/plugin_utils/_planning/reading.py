"""Reads a cluster from its API server, from a file, or from objects at hand."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from .._cluster.client import ApiClient, ApiError, Json
from .._cluster.cordon import held_by_us, record_of
from .._cluster.nodes import is_control_plane, is_cordoned, is_ready, zone_of
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.selectors import NOTHING, Requirement, parse_selector
from .garbage_collection import collector_paused
from .objects import (
    BUILT_IN_OWNERS,
    DECLARED_FEATURE,
    DOWN_TAINTS,
    NODE_NAME,
    Budget,
    Cluster,
    Node,
    NodeTerms,
    StorageClass,
    Taint,
)
from .pods import PodReader, node_terms
from .requests import amounts
from .schema import first_flaw

BAD_CLUSTER_DATA = Code("bad_cluster_data", "error", "A cluster file or an object in it cannot be read.")

_EXPORT = "Write it with `kubectl get nodes,pods,pdb,pvc,pv,namespaces,storageclasses,runtimeclasses -A -o json`."
_DEEPEST = 100
_DEFAULT_CLASS = [f"storageclass.{stage}kubernetes.io/is-default-class" for stage in ("", "beta.")]
_PLACE_LABELS = {
    f"{prefix}.kubernetes.io/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("topology", "failure-domain.beta")
    for name in ("zone", "region")
}


@collector_paused()
def read_cluster(api: ApiClient) -> Cluster:
    reader = ObjectReader()
    return assembled(api, lambda kind, path: (reader.read_live(kind, path, raw) for raw in api.items(path)))


def assembled(api: ApiClient, listing: Callable[[str, str], Iterable[Any]]) -> Cluster:
    """`listing` takes a kind and its path, and gives what `ObjectReader` keeps of each object."""
    cluster = Cluster()

    def add(kind: str, path: str, optional: bool = False) -> None:
        try:
            _add(cluster, kind, listing(kind, path))
        except ApiError as error:
            # Roles made for 0.1.0 do not allow these lists. The pods that need them are then named as not modelled.
            if not optional or error.status not in (403, 404):
                raise

    add("Node", "/api/v1/nodes")
    add("Pod", "/api/v1/pods")
    policy = "policy/v1" if api.find("/apis/policy/v1") else "policy/v1beta1"
    add("PodDisruptionBudget", f"/apis/{policy}/poddisruptionbudgets")
    rules = {pod.rules for pod in cluster.pods}
    ephemeral = any(each.ephemeral_volumes for each in rules)
    if ephemeral or any(pod.claims for pod in cluster.pods):
        add("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims")
        add("PersistentVolume", "/api/v1/persistentvolumes")
    if any(term.namespace_selector for each in rules for term in each.affinity + each.anti_affinity):
        add("Namespace", "/api/v1/namespaces")
    if ephemeral:
        add("StorageClass", "/apis/storage.k8s.io/v1/storageclasses", optional=True)
    if any(each.runtime_class for each in rules):
        add("RuntimeClass", "/apis/node.k8s.io/v1/runtimeclasses", optional=True)
    return cluster


def cluster_of_nodes(nodes: Iterable[Json]) -> Cluster:
    """As the API server lists them, and with no pods."""
    return cluster_from_objects({**_with_status(raw), "kind": "Node"} for raw in nodes)


@collector_paused()
def cluster_from_objects(objects: Iterable[Json]) -> Cluster:
    """Each object names its `kind`. Kinds that do not matter are passed over."""
    cluster, reader = Cluster(), ObjectReader()
    for kind, alike in groupby(objects, lambda raw: raw.get("kind", "")):
        _add(cluster, kind, map(partial(reader.read, kind), alike))
    return cluster


@collector_paused()
def read_cluster_file(path: str | os.PathLike[str]) -> Cluster:
    cluster, reader = Cluster(), ObjectReader()
    seen: set[tuple[str, str, str]] = set()
    for place, kind, raw in objects_in_file(path):
        if flaw := first_flaw(kind, raw):
            raise _broken(f"{place} ({_title(kind, raw)}): {flaw}")
        if kind in ("Node", "Pod", "PodDisruptionBudget"):
            identity = (kind, raw["metadata"].get("namespace") or "default", raw["metadata"]["name"])
            if identity in seen:
                raise _broken(f"{place}: {_title(kind, raw)} is listed twice")
            seen.add(identity)
        _add(cluster, kind, [reader.read(kind, raw)])
    if not cluster.nodes:
        raise _broken(f"{path} holds no Node")
    return cluster


def objects_in_file(path: str | os.PathLike[str]) -> Iterator[tuple[str, str, Json]]:
    """Each with its place in the file, for errors, and its kind."""
    documents = [document for document in _documents(Path(path)) if document is not None]
    for number, document in enumerate(documents, 1):
        yield from _objects(document, f"{path}, document {number}" if len(documents) > 1 else str(path))


class ObjectReader:
    """Keeps of each object the little that planning needs; None if that is nothing."""

    def __init__(self) -> None:
        self._pods = PodReader()

    def read_live(self, kind: str, path: str, raw: Json) -> Any:
        if kind == "Node":
            raw = _with_status(raw)
        elif kind == "PodDisruptionBudget":
            raw = {
                **raw,
                "apiVersion": path.removeprefix("/apis/").rpartition("/")[0],
            }  # The items of a list have none.
        return self.read(kind, raw)

    def read(self, kind: str, raw: Json) -> Any:
        try:
            return self._pods.read(raw) if kind == "Pod" else _READERS[kind](raw) if kind in _READERS else None
        except (CpuManagerError, AttributeError, KeyError, TypeError, ValueError):
            # Checking every object first would double the time that a large cluster takes.
            if flaw := first_flaw(kind, raw):
                raise _broken(f"{_title(kind, raw)}: {flaw}") from None
            raise


def _add(cluster: Cluster, kind: str, kept: Iterable[Any]) -> None:
    if kind == "Pod":
        cluster.pods += filter(None, kept)
    elif kind == "Node":
        cluster.nodes.update((node.name, node) for node in kept)
    elif kind == "PodDisruptionBudget":
        cluster.budgets += kept
    elif kind == "PersistentVolume":
        for name, terms, storage_class in kept:
            cluster.volumes[name] = terms
            if storage_class:
                tied = cluster.volumes_have_topology
                tied[storage_class] = tied.get(storage_class) or terms != ((),)
    elif kind in _KEPT_IN:
        getattr(cluster, _KEPT_IN[kind]).update(kept)


def _claim(raw: Json) -> tuple[tuple[str, str], str]:
    metadata = raw["metadata"]
    return (metadata.get("namespace") or "default", metadata["name"]), (raw.get("spec") or {}).get("volumeName") or ""


def _volume(raw: Json) -> tuple[str, NodeTerms, str | None]:
    return raw["metadata"]["name"], _volume_terms(raw), (raw.get("spec") or {}).get("storageClassName")


def _with_status(raw: Json) -> Json:
    """A Node may be created before its kubelet first reports. Until then it is not Ready and has no room."""
    if "cpu" in (raw.get("status") or {}).get("allocatable", {}):
        return raw
    return {**raw, "status": {"allocatable": {"cpu": "0"}, "conditions": [{"type": "Ready", "status": "Unknown"}]}}


def _node(raw: Json) -> Node:
    name, status = raw["metadata"]["name"], raw["status"]
    labels = {**(raw["metadata"].get("labels") or {}), NODE_NAME: name}
    for old, new in _PLACE_LABELS.items():
        if old in labels:
            labels.setdefault(new, labels[old])
    labels.update((DECLARED_FEATURE + feature, "") for feature in status.get("declaredFeatures") or ())
    taints = (raw.get("spec") or {}).get("taints") or ()
    return Node(
        name=name,
        labels=labels,
        taints=tuple(Taint(t["key"], t.get("value") or "", t["effect"]) for t in taints if t["key"] not in DOWN_TAINTS),
        allocatable={"pods": 110, **amounts(status["allocatable"])},
        ready=is_ready(raw) or not status.get("conditions"),
        cordoned=is_cordoned(raw),
        held_by_us=held_by_us(raw),
        cordon_stays=is_cordoned(raw) and not _cordon_is_ours(raw),
        control_plane=is_control_plane(raw),
        zone=zone_of(raw),
        kubelet_version=(status.get("nodeInfo") or {}).get("kubeletVersion") or "",
    )


def _cordon_is_ours(raw: Json) -> bool:
    try:
        record = record_of(raw)
    except CpuManagerError:
        return False  # The drain reports a damaged record; until then, count on nothing.
    return record is not None and not record.was_cordoned


def _budget(raw: Json) -> Budget:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    selector = parse_selector(spec.get("selector"))
    current = (status.get("observedGeneration") or 0) >= (metadata.get("generation") or 1)
    sync_failed = any(condition.get("reason") == "SyncFailed" for condition in status.get("conditions") or ())
    return Budget(
        namespace=metadata.get("namespace") or "default",
        name=metadata["name"],
        selector=NOTHING if not selector and raw.get("apiVersion") == "policy/v1beta1" else selector,
        min_available=spec.get("minAvailable"),
        max_unavailable=spec.get("maxUnavailable"),
        always_evicts_unready=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        expected_pods=max(0, status.get("expectedPods") or 0) if current else 0,
        uncounted=sync_failed or (current and status.get("expectedPods") == 0),
        owned_by_operator=any(
            each.get("kind") not in BUILT_IN_OWNERS for each in metadata.get("ownerReferences") or ()
        ),
    )


def _storage_class(raw: Json) -> StorageClass:
    metadata = raw["metadata"]
    is_default = any((metadata.get("annotations") or {}).get(key) == "true" for key in _DEFAULT_CLASS)
    terms = tuple(
        tuple(Requirement(each["key"], "In", tuple(each["values"])) for each in term.get("matchLabelExpressions") or ())
        for term in raw.get("allowedTopologies") or ()
    )
    return StorageClass(
        allowed_nodes=terms or ((),),
        provisions=raw.get("provisioner") != "kubernetes.io/no-provisioner",
        waits_for_pod=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        default_since=str(metadata.get("creationTimestamp") or "") if is_default else None,
    )


def _volume_terms(raw: Json) -> NodeTerms:
    """Older volumes name their zones in a label, joined by two underscores, instead of in a node affinity."""
    labels = raw["metadata"].get("labels") or {}
    places = tuple(
        Requirement(new, "In", tuple(labels[old].split("__"))) for old, new in _PLACE_LABELS.items() if old in labels
    )
    unlabelled = tuple(Requirement(key, "DoesNotExist", ()) for key in sorted(set(_PLACE_LABELS.values())))
    terms = node_terms(((raw.get("spec") or {}).get("nodeAffinity") or {}).get("required"))
    return tuple(term + place for term in terms for place in (places, unlabelled)) if places else terms


_READERS: dict[str, Callable[[Json], Any]] = {
    "Node": _node,
    "PodDisruptionBudget": _budget,
    "PersistentVolumeClaim": _claim,
    "PersistentVolume": _volume,
    "StorageClass": lambda raw: (raw["metadata"]["name"], _storage_class(raw)),
    "RuntimeClass": lambda raw: (raw["metadata"]["name"], amounts((raw.get("overhead") or {}).get("podFixed"))),
    "Namespace": lambda raw: (raw["metadata"]["name"], raw["metadata"].get("labels") or {}),
}
_KEPT_IN = {
    "PersistentVolumeClaim": "claims",
    "StorageClass": "storage_classes",
    "RuntimeClass": "runtime_overheads",
    "Namespace": "namespaces",
}


def _documents(path: Path) -> list[Any]:
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise _broken(f"{path} is not text: byte {error.start} cannot be decoded") from None
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not a valid path"
        raise CpuManagerError(
            f"{path} cannot be read: {reason}.", "Name a file on the controller.", BAD_CLUSTER_DATA
        ) from None
    try:
        if text[:1000].lstrip()[:1] in ("{", "[") and path.suffix not in (".yaml", ".yml"):
            return list(_json_documents(text))
        return _yaml_documents(text)
    except json.JSONDecodeError as error:
        raise _broken(f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})") from None
    except yaml.MarkedYAMLError as error:
        # The parser's own words can quote the file, and with it a secret.
        mark = error.problem_mark or error.context_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise _broken(f"{path}{place}: not valid YAML") from None
    except yaml.reader.ReaderError as error:
        raise _broken(f"{path}, position {error.position}: a character that YAML does not allow") from None
    except RecursionError:
        raise _broken(f"{path} is nested too deeply") from None
    except (ValueError, KeyError, AttributeError):
        raise _broken(f"{path} holds a number, date or tagged value that is not valid") from None


def _json_documents(text: str) -> Iterator[Any]:
    """One, or several in a row as `>>` leaves them."""
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        if text[position].isspace():
            position += 1
        else:
            document, position = decoder.raw_decode(text, position)
            yield document


def _yaml_documents(text: str) -> list[Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    depth = 0
    for event in yaml.parse(text, loader):  # The C loader would overflow its stack instead of raising.
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise RecursionError
    return list(yaml.load_all(text, loader))


def _objects(document: Any, place: str) -> Iterator[tuple[str, str, Json]]:
    if isinstance(document, list):
        document = {"items": document}
    if not isinstance(document, dict):
        raise _broken(f"{place} holds neither a Kubernetes object nor a list of them")
    if "items" not in document:
        yield place, _kind(document, "", place), document
        return
    if not isinstance(document["items"], list | None):
        raise _broken(f"{place}: items is not a list")
    if isinstance(document.get("metadata"), dict) and document["metadata"].get("continue"):
        raise _broken(f"{place} holds only one page of a longer list")
    implied = str(document.get("kind") or "").removesuffix("List")
    for position, raw in enumerate(document["items"] or ()):
        item = f"{place}, items[{position}]"
        yield item, _kind(raw, implied, item), {"apiVersion": document.get("apiVersion"), **raw}


def _kind(raw: object, implied: str, place: str) -> str:
    if not isinstance(raw, dict):
        raise _broken(f"{place} is not a mapping")
    kind = raw.get("kind") or implied
    if not kind or not isinstance(kind, str):
        raise _broken(f"{place} has no kind")
    if kind.endswith("List") and "items" in raw:
        raise _broken(f"{place} is a list inside a list")
    return kind


def _title(kind: str, raw: Json) -> str:
    metadata = raw["metadata"] if isinstance(raw.get("metadata"), dict) else {}
    name = "/".join(part for part in (metadata.get("namespace"), metadata.get("name")) if isinstance(part, str))
    return f"{kind} {name}".strip()


def _broken(message: str) -> CpuManagerError:
    return CpuManagerError(f"{message}.", f"Correct it, or start from a fresh export. {_EXPORT}", BAD_CLUSTER_DATA)
