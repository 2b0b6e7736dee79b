"""Which differences between two listings of `tools/public_surface.py` break a user's playbook."""


def breaks(promised, today):
    found = []
    for name, facts in promised.items():
        found += [f"{name}: {what}" for what in _changes(facts, today[name])] if name in today else [f"{name}: gone"]
    for name in today.keys() - promised.keys():
        if today[name].get("required") and _owner(name) in promised:
            found.append(f"{name}: new and required")
    return sorted(found)


def _changes(old, new):
    if old.get("default") != new.get("default"):
        yield f"the default was {old.get('default')!r} and is {new.get('default')!r}"
    if new.get("required") and not old.get("required"):
        yield "now required"
    for key in ("type", "elements"):
        if key in old and new.get(key) not in (old[key], "raw"):
            yield f"the {key} was {old[key]} and is {new.get(key)}"
    if "choices" in new and "choices" not in old:
        yield "now limited to choices"
    for choice in old.get("choices", ()):
        if "choices" in new and choice not in new["choices"]:
            yield f"the choice {choice} is gone"
    for alias in old.get("aliases", ()):
        if alias not in new.get("aliases", ()):
            yield f"the alias {alias} is gone"


def _owner(option):
    """The option that this one is a part of, or else its plugin."""
    return option.rpartition(".")[0] or option.partition(" option ")[0]
