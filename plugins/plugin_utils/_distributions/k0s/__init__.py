"""k0s."""

from .flavor import K0s

FLAVORS = (K0s,)
