"""Small pieces that these messages share."""

from __future__ import annotations

from collections.abc import Sequence

KINDS = {"app": "container", "init": "init container", "sidecar": "sidecar"}


def cpu_quantity(millicores: int) -> str:
    """As the API server writes it."""
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def joined(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)
