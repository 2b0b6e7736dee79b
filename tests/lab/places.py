"""Where the one lab of this machine is."""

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
API_STOPPED = CLUSTER / "api-stopped"  # the API server stays down while this exists
AUDIT_LOG = CLUSTER / "audit.log"
TOKENS = CLUSTER / "tokens.csv"
SSH_KEY = CLUSTER / "ssh-key"

BRIDGE = "lab0"
SUBNETS = range(1, 251)  # a site has 10.77.SUBNET.*
API_ADDRESS, API_PORT = "10.77.0.1", 6443
API_SERVER = f"https://{API_ADDRESS}:{API_PORT}"
SITE_LABEL, NODE_LABEL = "lab/site", "lab/node"


def network() -> Path:
    """The lab's network namespace."""
    if not (linux.is_held(KEEPER_LOCK) and KEEPER_PID.exists()):
        raise LabError("No lab is running. Start one with `make lab-up`.")
    return Path(f"/proc/{int(KEEPER_PID.read_text())}/ns/net")


def token(user: str, subnet: int = 0) -> str:
    rows = (line.split(",") for line in TOKENS.read_text().splitlines())
    return next(row[0] for row in rows if row[1:3] == [user, str(subnet)])
