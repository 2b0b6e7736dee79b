"""K3s and RKE2."""

from ..._formats.file_format import FileFormat
from . import k3s_config
from .flavor import K3s, Rke2

FLAVORS = (Rke2, K3s)
FILE_FORMATS = (
    FileFormat(
        "k3s_config",
        k3s_config.read_settings,
        k3s_config.patch_text,
        recognises=lambda document: k3s_config.REPLACES in document or k3s_config.APPENDS in document,
        path_pattern=r"/rancher/(k3s|rke2)/config\.yaml(\.d/[^/]+)?$",
    ),
)
