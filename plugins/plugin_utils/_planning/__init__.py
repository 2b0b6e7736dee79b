"""Can every drain finish, and has every pod a place at the end? Plans the waves of a rollout on that answer."""

from .interface import (
    CapacityPlan,
    NodeChange,
    PinnedWorkload,
    Pinning,
    PlanOptions,
    Verdict,
    Wave,
    WaveCheck,
    parse_max_unavailable,
)
from .objects import Cluster
from .planner import check_wave, plan_waves
from .reading import cluster_from_objects, read_cluster, read_cluster_file
from .unpinning import lost_pinning

__all__ = [
    "CapacityPlan",
    "Cluster",
    "NodeChange",
    "PinnedWorkload",
    "Pinning",
    "PlanOptions",
    "Verdict",
    "Wave",
    "WaveCheck",
    "check_wave",
    "cluster_from_objects",
    "lost_pinning",
    "parse_max_unavailable",
    "plan_waves",
    "read_cluster",
    "read_cluster_file",
]
