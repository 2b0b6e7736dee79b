"""OpenShift 3.9 to 3.11."""

from ..._formats.file_format import FileFormat
from . import node_config
from .flavor import OpenShift3
from .platform import NodeGroups

FLAVORS = (OpenShift3,)
FILE_FORMATS = (
    FileFormat(
        "openshift3_node_config",
        node_config.read_settings,
        node_config.patch_text,
        kind="NodeConfig",
        recognises=lambda document: node_config.SECTION in document,
    ),
)
PLATFORMS = (NodeGroups,)
