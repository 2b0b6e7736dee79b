import contextlib
import select
import socket
import socketserver
import threading

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import cordon
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.drain import DrainOptions, drain

from tests.lab import certificates, places
from tests.lab.workloads import deployment


class Tunnel(socketserver.BaseRequestHandler):
    """A CONNECT proxy that leads only to the lab's API server, and cuts its connections while `server.down`."""

    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection((places.API_ADDRESS, places.API_PORT)) as upstream:
            self.request.recv(4096)
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: upstream, upstream: self.request}
            while not self.server.down:
                for side in select.select(list(other), [], [], 0.05)[0]:
                    data = side.recv(65536)
                    if not data:
                        return
                    other[side].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.down = False
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.down = True
        server.shutdown()


def test_a_drain_outlasts_a_lost_connection(site, w1, proxy):
    site.apply(deployment("web", prefer="w1"), wait=True)
    api = connect({"kubeconfig": str(site.rollout_kubeconfig), "proxy": f"127.0.0.1:{proxy.server_address[1]}"}, {})
    cordon(api, w1.node_name)
    outages = []

    def cut_for_three_polls(status):
        if "waiting for the API server" in status:
            outages.append(status)
        proxy.down = len(outages) < 3

    result = drain(api, [w1.node_name], DrainOptions(timeout=90), cut_for_three_polls, {})
    assert len(outages) == 3 and len(result.evicted[w1.node_name]) == 1


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"api_key": "wrong-token", "validate_certs": False}, "401 .* log in again"),
        ({"api_key": "wrong-token"}, "certificate .* is not trusted.*`ca_cert`"),
    ],
)
def test_refusals_say_what_to_do(options, told):
    with pytest.raises(ApiError, match=told) as raised:
        connect({"host": places.API_SERVER, **options}, {}).get("/api/v1/nodes")
    assert "wrong-token" not in str(raised.value)


def test_a_missing_permission_is_named(api):
    with pytest.raises(ApiError, match='cannot list resource "services".*Give this account the permission'):
        api.get("/api/v1/services")


def test_a_client_certificate_and_paging(site):
    login = certificates.issue("someone", "system:masters", authority=places.CLUSTER)
    api = connect({"kubeconfig": yaml.safe_load(certificates.kubeconfig(places.API_SERVER, places.CLUSTER, login))}, {})
    assert len(list(api.items("/api/v1/nodes", limit=1, labelSelector=f"{places.SITE_LABEL}={site.name}"))) == 2


def test_a_refused_token_is_read_again(site, tmp_path):
    config, token_file = yaml.safe_load(site.kubeconfig.read_text()), tmp_path / "token"
    token = config["users"][0]["user"]["token"]
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    token_file.write_text("expired")
    api = connect({"kubeconfig": config}, {})
    token_file.write_text(token)
    assert api.get(f"/api/v1/namespaces/{site.namespace}")["kind"] == "Namespace"
