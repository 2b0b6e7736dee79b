"""GKE, and clusters that kube-up makes on GCE."""

from .flavor import Gce

FLAVORS = (Gce,)
