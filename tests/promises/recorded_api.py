"""A stand-in for the API server that holds recorded objects. It only stores: scenarios use the real one."""

import copy


def _merged(target, patch):
    """A JSON merge patch, as in RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    merged = {**target, **{key: _merged(target.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if patch.get(key, "") is not None}


class RecordedApi:
    address = "the recorded cluster"

    def __init__(self, *objects, now=0):
        self._objects = {(f"{each['kind'].lower()}s", each["metadata"]["name"]): each for each in objects}
        self._now = now

    def object(self, kind, name):
        return self._objects[f"{kind.lower()}s", name]

    def now(self):
        return self._now

    def items(self, path, **query):
        return [copy.deepcopy(each) for (plural, _), each in self._objects.items() if path.endswith(f"/{plural}")]

    def find(self, path, **query):
        items = self.items(path)
        return {"items": items} if items else copy.deepcopy(self._objects.get(_key(path)))

    def get(self, path, **query):
        return copy.deepcopy(self._objects[_key(path)])

    def replace(self, path, body, **query):
        self._objects[_key(path)] = body
        return body

    def patch(self, path, body, **query):
        return self.replace(path, _merged(self.get(path), body))


def _key(path):
    return tuple(path.split("/")[-2:])
