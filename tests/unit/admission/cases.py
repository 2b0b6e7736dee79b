"""Short ways to write a case for `pin_verdict`, and to read its answer."""


def as_observed(pod: dict) -> dict:
    """A pod's verdict in the form of a recording."""
    if not pod["admitted"]:
        return {"admitted": pod["admitted"], "reason": pod["reason"]}
    return {"admitted": True, "cpus": {name: each["cpus"] for name, each in pod["containers"].items() if each["cpus"]}}
