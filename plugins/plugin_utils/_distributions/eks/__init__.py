"""Amazon EKS."""

from .flavor import Eks

FLAVORS = (Eks,)
