"""What a real API server does not do on demand. The scenario `watch` has the rest."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import watched
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError


class Server:
    """A stand-in for one kind of object. A watch sends `per_watch` changes, and the next `silent` ones send none."""

    def __init__(self):
        self.objects, self.changes, self.version = {}, [], 1
        self.per_watch, self.silent, self.forgotten_up_to, self.lists = 1000, 0, 0, 0
        self.during_list = lambda: None

    def change(self, name, value):
        """None deletes it."""
        self.version += 1
        raw = {"metadata": {"name": name, "resourceVersion": str(self.version)}, "value": value}
        self.changes.append((self.version, {"type": "DELETED" if value is None else "MODIFIED", "object": raw}))
        self.objects = {key: each for key, each in {**self.objects, name: raw}.items() if each["value"] is not None}

    def get(self, path, limit):
        more = {"continue": "x", "remainingItemCount": len(self.objects) - 1} if len(self.objects) > 1 else {}
        return {"metadata": {"resourceVersion": str(self.version), **more}, "items": list(self.objects.values())[:1]}

    def items(self, path):
        self.lists += 1
        for raw in list(self.objects.values()):
            self.during_list()
            yield raw

    def text(self, path, resourceVersion, **query):
        if resourceVersion < self.forgotten_up_to:
            return json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}})
        self.silent -= 1
        newer = [event for version, event in self.changes if version > resourceVersion and self.silent < 0]
        return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in newer[: self.per_watch])


@pytest.fixture
def server():
    server = Server()
    for name in "abc":
        server.change(name, 0)
    return server


def watch(server):
    return watched.WatchedList(server, "/things", lambda raw: raw["value"])


def values(things):
    things.catch_up()
    return {name: value for (_, name), value in things.kept.items()}


@pytest.mark.parametrize(
    ("trouble", "lists"),
    [({}, 1), ({"per_watch": 1}, 1), ({"silent": 3}, 1), ({"silent": 99}, 2), ({"forgotten_up_to": 6}, 2)],
)
def test_it_catches_up_whatever_becomes_of_the_watch(server, trouble, lists):
    things = watch(server)
    server.change("a", None)
    server.change("b", "one\u2028line")
    for name in "de":
        server.change(name, 2)
    server.version += 5  # of other kinds
    vars(server).update(trouble)

    assert values(things) == {"b": "one\u2028line", "c": 0, "d": 2, "e": 2}
    assert server.lists == lists


def test_changes_are_collected_during_a_list_that_outlasts_the_servers_memory(server, monkeypatch):
    def time_passes():
        server.forgotten_up_to = server.version
        server.change("c", server.version)

    monkeypatch.setattr(watched, "REFRESH_SECONDS", -1)
    server.during_list = time_passes

    assert values(watch(server))["c"] == server.objects["c"]["value"] and server.lists == 1


def test_any_other_error_in_a_watch_is_raised(server):
    things = watch(server)
    server.change("a", 1)
    server.text = lambda path, **query: json.dumps({"type": "ERROR", "object": {"code": 500, "message": "etcd"}})

    with pytest.raises(ApiError, match="etcd"):
        things.catch_up()
