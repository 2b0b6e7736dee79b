"""Follows a remedy as a user would: from its words alone."""

import copy
import json
import re

_NAME = re.compile(r"(?:Set| and) (\S+) to ")
_FILE_EDIT = re.compile(r"Edit \S+ by hand and write `(\w+): \[(.*)\]`")


def ways_to_follow(remedy: str) -> list[dict]:
    """One map from `field` or `field.key` to a value for each alternative that the remedy spells out."""
    if edit := _FILE_EDIT.search(remedy):
        return [{edit[1]: edit[2].split(", ") if edit[2] else []}]
    ways = []
    for start in re.finditer(r"\bSet \S+ to ", remedy):
        changes, position = {}, start.start()
        while name := _NAME.match(remedy, position):
            changes[name[1]], position = json.JSONDecoder().raw_decode(remedy, name.end())
        ways.append(changes)
    return ways


def followed(case: dict, changes: dict) -> dict:
    """For a case that has all its settings in `config`."""
    case = copy.deepcopy(case)
    for name, value in changes.items():
        field, _, key = name.partition(".")
        parent = case["config"].setdefault(field, {}) if key else case["config"]
        if value is None:
            parent.pop(key or field, None)
        else:
            parent[key or field] = value
        if key and not parent:
            del case["config"][field]
    return case
