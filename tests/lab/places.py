"""Where the one lab of this machine is."""

from dataclasses import dataclass
from pathlib import Path

from . import linux
from .errors import LabError

CHECKOUT = Path(__file__).parents[2]

RUN = Path("/run/nodeops-lab")
QUEUE = RUN / "queue"
SITES = RUN / "sites"
CLUSTER = RUN / "cluster"
KEEPER_LOCK = RUN / "keeper"
KEEPER_PID = CLUSTER / "ready"
TOKENS = CLUSTER / "tokens.csv"
SSH_KEY = CLUSTER / "ssh-key"

BRIDGE = "lab0"
SUBNETS = range(1, 251)  # a site has 10.77.SUBNET.*
API_ADDRESS, API_PORT = "10.77.0.1", 6443
API_SERVER = f"https://{API_ADDRESS}:{API_PORT}"
SITE_LABEL, NODE_LABEL = "lab/site", "lab/node"


@dataclass(frozen=True)
class Plane:
    """Where a control plane is. All have the address, certificate authority and tokens of the lab."""

    directory: Path
    api_port: int
    etcd_port: int  # the next one is for etcd's peers

    @property
    def server(self) -> str:
        return f"https://{API_ADDRESS}:{self.api_port}"

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    @property
    def controllers_stopped(self) -> Path:
        return self.directory / "controllers-stopped"

    @property
    def api_stopped(self) -> Path:
        """The API server stays down while this exists."""
        return self.directory / "api-stopped"


SHARED_PLANE = Plane(CLUSTER, API_PORT, 2379)


def network() -> Path:
    """The lab's network namespace."""
    if not (linux.is_held(KEEPER_LOCK) and KEEPER_PID.exists()):
        raise LabError("No lab is running. Start one with `make lab-up`.")
    return Path(f"/proc/{int(KEEPER_PID.read_text())}/ns/net")


def token(user: str, subnet: int = 0) -> str:
    rows = (line.split(",") for line in TOKENS.read_text().splitlines())
    return next(row[0] for row in rows if row[1:3] == [user, str(subnet)])
