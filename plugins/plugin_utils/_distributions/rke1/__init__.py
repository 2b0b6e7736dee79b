"""RKE1, alone or under Rancher."""

from ..._formats.file_format import FileFormat
from . import rke_cluster
from .flavor import Rke1, Rke1UnderRancher
from .platform import RkeClusterFile
from .rancher_platform import Rancher

FLAVORS = (Rke1, Rke1UnderRancher)
FILE_FORMATS = (
    FileFormat(
        "rke_cluster",
        rke_cluster.read_settings,
        rke_cluster.patch_text,
        recognises=lambda document: (
            rke_cluster.RANCHER_KEY in document or (isinstance(document.get("nodes"), list) and "kind" not in document)
        ),
    ),
)
PLATFORMS = (RkeClusterFile, Rancher)
