"""The client against a real API server that throttles it, or forgets the snapshot of a list."""

import json
import urllib.request

import pytest
import urllib3
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import concurrently
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect

from tests.lab.waiting import wait_until

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


@pytest.fixture
def answers(monkeypatch):
    """The status and Retry-After of each answer, also of those that urllib3 deals with by itself."""
    seen, receive = [], urllib3.connection.HTTPConnection.getresponse

    def recording(connection):
        answer = receive(connection)
        seen.append((answer.status, answer.headers.get("Retry-After")))
        return answer

    monkeypatch.setattr(urllib3.connection.HTTPConnection, "getresponse", recording)
    return seen


def compact_etcd(revision):
    """As the API server does every five minutes."""
    body = json.dumps({"revision": revision, "physical": True}).encode()
    urllib.request.urlopen("http://127.0.0.1:2379/v3/kv/compaction", body, timeout=60).close()


def test_a_list_outlasts_a_compaction(site, answers):
    """Events are read from etcd itself, and not from the API server's cache."""
    api, path = connect({"kubeconfig": str(site.kubeconfig)}, {}), f"/api/v1/namespaces/{site.namespace}/events"

    def create(name):
        return api.create(path, {"metadata": {"name": name}, "involvedObject": {"namespace": site.namespace}})

    for name in "bcdef":
        create(name)
    listing = (each["metadata"]["name"] for each in api.items(path, limit=2))
    names = [next(listing)]
    api.delete(f"{path}/e")
    compact_etcd(create("a")["metadata"]["resourceVersion"])
    names += listing

    assert (410, None) in answers
    assert sorted(names) == ["a", "b", "c", "d", "f"]


def test_throttled_writes_are_each_made_once(site, answers):
    rules = [{"verbs": ["*"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": [site.namespace]}]
    limits = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"type": "Limited", "limited": limits}
    schema = {
        "priorityLevelConfiguration": {"name": site.name},
        "matchingPrecedence": 2,
        "rules": [{"subjects": [{"kind": "User", "user": {"name": site.user}}], "resourceRules": rules}],
    }
    objects = {"PriorityLevelConfiguration": level, "FlowSchema": schema}
    api, path = connect({"kubeconfig": str(site.rollout_kubeconfig)}, {}), f"/api/v1/namespaces/{site.namespace}"

    def write(_):
        return api.create(f"{path}/configmaps", {"metadata": {"generateName": "lock-"}})["metadata"]["name"]

    site.apply(
        {"apiVersion": FLOW_CONTROL, "kind": kind, "metadata": {"name": site.name}, "spec": spec}
        for kind, spec in objects.items()
    )
    created = []

    def a_burst_was_throttled():
        created.extend(concurrently(write, range(4)))
        return any(status == 429 and pause for status, pause in answers)

    try:
        wait_until(a_burst_was_throttled, "a 429 with Retry-After", 60)
    finally:
        for kind in reversed(objects):
            site.delete(kind, site.name)
    stored = [
        each["metadata"]["name"] for each in site.get("configmaps") if each["metadata"]["name"].startswith("lock")
    ]
    assert sorted(stored) == sorted(created)
