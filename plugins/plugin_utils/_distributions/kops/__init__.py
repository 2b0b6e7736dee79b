"""kOps."""

from .flavor import Kops

FLAVORS = (Kops,)
