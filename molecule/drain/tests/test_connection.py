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
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import Tick

from tests.lab import certificates, places
from tests.lab.workloads import deployment


class Tunnel(socketserver.BaseRequestHandler):
    """A CONNECT proxy that leads only to the lab's API server. While `server.down`, it cuts off every request."""

    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection((places.API_ADDRESS, places.API_PORT)) as upstream:
            self.request.recv(4096)
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {self.request: upstream, upstream: self.request}
            while not self.server.closing:
                for side in select.select(list(other), [], [], 0.05)[0]:
                    data = side.recv(65536)
                    if not data or self.server.down:
                        return
                    other[side].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.down = server.closing = False
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.closing = True
        server.shutdown()


def test_a_drain_outlasts_a_lost_connection(site, w1, start_on_w1, proxy):
    start_on_w1(deployment("web"))
    api = connect({"kubeconfig": str(site.rollout_kubeconfig), "proxy": f"127.0.0.1:{proxy.server_address[1]}"}, {})
    cordon(api, w1.node_name)
    outages = []

    def cut_for_three_polls(status):
        if "waiting for the API server" in status:
            outages.append(status)
        proxy.down = len(outages) < 3

    result = drain(api, [w1.node_name], DrainOptions(timeout=90), Tick(cut_for_three_polls), {})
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


def impersonating(path, fields):
    config = yaml.safe_load(path.read_text())
    config["users"][0]["user"].update(fields)
    return connect({"kubeconfig": config}, {})


def test_the_server_sees_whom_the_kubeconfig_impersonates(site):
    extra = {"example.com/Team %": ["a", "b"]}
    fields = {"as": "zoë", "as-uid": "7", "as-groups": ["on call", "a,b"], "as-user-extra": extra}
    review = impersonating(site.kubeconfig, fields).create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"]["userInfo"] == {
        "username": "zoë",
        "uid": "7",
        "groups": ["on call", "a,b", "system:authenticated"],
        "extra": {"example.com/team %": ["a", "b"]},  # the server lowers a header's name
    }


def test_an_admin_has_only_the_rights_of_whom_they_impersonate(site, w1):
    api = impersonating(site.kubeconfig, {"as": site.user})
    assert api.get(f"/api/v1/nodes/{w1.node_name}")["kind"] == "Node"
    with pytest.raises(ApiError, match=f'"{site.user}" cannot list resource "services"'):
        api.get("/api/v1/services")
    with pytest.raises(ApiError, match="cannot impersonate.*remove `as`"):
        impersonating(site.rollout_kubeconfig, {"as": "admin"}).get("/api/v1/nodes")
