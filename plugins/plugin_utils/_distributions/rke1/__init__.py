"""RKE1, alone or under Rancher."""

from .flavor import Rke1, Rke1UnderRancher

FLAVORS = (Rke1, Rke1UnderRancher)
