"""Samples and strategies that the tests of the formats share."""

from pathlib import Path

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.file_formats import FORMATS
from hypothesis import strategies as st

SAMPLES = sorted((Path(__file__).parent / "samples").iterdir())
SECRET = "planted-token"
IN_EVERY_SAMPLE = {
    "cpuManagerPolicy": "none",
    "kubeReserved": {"memory": "1Gi"},
    "featureGates": {"RotateKubeletServerCertificate": True},
}
STATIC = {"cpuManagerPolicy": "static"}


def editor_of(sample):
    return FORMATS[sample.stem]


def text_of(sample):
    return sample.read_text(encoding="utf-8")


def _one_of(*values):
    return st.sampled_from([*values, None])


def _map_of(keys, *values):
    return st.dictionaries(st.sampled_from(keys), _one_of(*values), min_size=1) | st.none()


patches = st.fixed_dictionaries(
    {},
    optional={
        "cpuManagerPolicy": _one_of("none", "static"),
        "reservedSystemCPUs": _one_of("0", "0-3", "0,4"),
        "cpuManagerReconcilePeriod": _one_of("5s", "10s"),
        "memoryManagerPolicy": _one_of("None", "Static"),
        "kubeReserved": _map_of(["cpu", "memory", "pid"], "1", "500m", "1Gi"),
        "featureGates": _map_of(["CPUManager", "RotateKubeletServerCertificate"], True, False),
        "cpuManagerPolicyOptions": _map_of(["full-pcpus-only", "align-by-socket"], "true", "false"),
        "reservedMemory": _one_of(
            [{"numaNode": 0, "limits": {"memory": "1Gi"}}],
            [{"numaNode": node, "limits": {"memory": "2Gi", "hugepages-2Mi": "4Mi"}} for node in (0, 1)],
        ),
    },
)

_FRAGMENTS = [
    *"\"'\\\n\r\t #:-=,[]{}$%&*|>!?;`\0\ufeff\udcff\x85é",
    *["\n  ", ": ", "- ", "&a ", "*a", "<<: ", "---\n", "${GATES}", "\\\n", "null", "--", "!!int ", "[Service]\n"],
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(["", *_FRAGMENTS])) + text[start + draw(st.integers(0, 8)) :]
    return text
