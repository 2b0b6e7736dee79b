import gzip
import itertools
import os
import sys
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import urllib3
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import transport
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import (
    ApiClient,
    ApiError,
    ApiUnreachable,
    concurrently,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.endpoint import Endpoint
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.cluster.local_server import CUT_OFF, authority, kubeconfig, server_tls, serving, status


def client(server, **cluster):
    return connect({"kubeconfig": kubeconfig(**{"server": server.url, **cluster})}, {})


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Records urllib3's pauses instead of making them."""
    made = []
    monkeypatch.setattr(urllib3.util.retry, "time", SimpleNamespace(sleep=made.append, time=lambda: 0))
    return made


@pytest.mark.parametrize("code", [429, 500, 503, 504])
@pytest.mark.parametrize("call", [lambda api: api.get("/x"), lambda api: api.patch("/x", {"a": 1})])
def test_retry_after_is_sat_out(pauses, code, call):
    with serving(status(code, {"Retry-After": 7}), status(code, {"Retry-After": 2}), {"ok": 1}) as server:
        assert call(client(server)) == {"ok": 1}
    assert pauses == [7, 2] and len({request.body for request in server.requests}) == 1


@pytest.mark.parametrize(("seconds", "requests"), [(1, 11), (25, 3), (86400, 1)])
def test_endless_throttling_ends_in_an_error(pauses, seconds, requests):
    throttled = status(429, {"Retry-After": seconds})
    with serving(throttled) as server, pytest.raises(ApiError, match="asks for a pause .* throttling") as raised:
        client(server).get("/x")
    assert raised.value.transient and len(server.requests) == requests and sum(pauses) <= transport.LONGEST_WAIT


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon"}])
def test_a_throttled_read_is_repeated_without_a_usable_retry_after(headers):
    with serving(status(429, headers), {"ok": 1}) as server:
        assert client(server).get("/x") == {"ok": 1}


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/x", status(429)),
        ("/x", status(500)),
        ("/x", CUT_OFF),
        ("/pods/a/eviction", status(429, {"Retry-After": 10})),
        ("/pods/a/eviction", CUT_OFF),
    ],
)
def test_writes_that_are_sent_only_once(path, answer):
    with serving(answer, {}) as server, pytest.raises(ApiError) as raised:
        client(server).create(path, {})
    assert raised.value.transient and len(server.requests) == 1


@pytest.mark.parametrize("cut", [CUT_OFF, (200, b"{", {"Content-Length": 9, "Connection": "close"})])
def test_a_read_that_is_cut_off_is_sent_again(cut):
    with serving(cut, {"ok": 1}) as server:
        assert client(server).get("/x") == {"ok": 1}


def test_a_silent_server_is_waited_for_once(pauses):
    done = threading.Event()
    with serving(lambda request: done.wait() and CUT_OFF) as server:
        with pytest.raises(ApiUnreachable, match="timed out"):
            ApiClient(lambda: Endpoint(server.url), timeout=0.1).get("/x")
        done.set()
    assert len(server.requests) <= 1 and pauses == []


def test_a_redirect_does_not_get_the_token():
    with (
        serving() as other,
        serving((302, b"", {"Location": other.url})) as server,
        pytest.raises(ApiError, match="302.*not followed"),
    ):
        client(server).get("/x")
    assert other.requests == []


@pytest.mark.parametrize(("ahead", "delay"), [(0, 20), (100, 0), (-100, 0)])
def test_the_servers_clock_is_told_from_a_slow_answer(monkeypatch, ahead, delay):
    clock = SimpleNamespace(reading=time.time() - ahead)
    monkeypatch.setattr(sys.modules[ApiClient.__module__], "time", SimpleNamespace(time=lambda: clock.reading))

    def answer(request):
        clock.reading += delay
        return {}

    with serving(answer) as server:
        monkeypatch.setattr(
            server.RequestHandlerClass,
            "date_time_string",
            lambda _, at=clock.reading: formatdate(at + ahead, usegmt=True),
        )
        api = client(server)
        api.get("/x")
    assert api.now() - clock.reading == pytest.approx(ahead, abs=1)


def page(names, more=None):
    items = [{"metadata": dict(zip(("namespace", "name"), name.split("/"), strict=True))} for name in names.split()]
    return {"items": items, "metadata": {"continue": more}}


@pytest.mark.parametrize("metadata", [{}, {"continue": "inconsistent"}])
def test_an_expired_list_has_no_duplicates_and_no_gaps(metadata):
    """Meanwhile b/old, which had not been listed yet, was replaced by a/new."""
    expired = status(410, reason="Expired", metadata=metadata)
    pages = [page("a/x a/y", "1"), expired, page("a/new a/x", "2"), expired, page("a/new a/x", "3"), page("a/y b/x")]
    with serving(*pages) as server:
        listed = [list(item["metadata"].values()) for item in client(server).items("/pods", labelSelector="k=v")]
    assert listed == [["a", "x"], ["a", "y"], ["a", "new"], ["b", "x"]]
    assert [request.query.get("continue") for request in server.requests] == [None, "1", None, "2", None, "3"]
    assert {request.query["labelSelector"] for request in server.requests} == {"k=v"}


def test_a_list_that_always_expires_is_an_error_and_not_a_short_list():
    with (
        serving(lambda request: status(410) if "continue" in request.query else page("a/x", "1")) as server,
        pytest.raises(ApiError, match="410"),
    ):
        list(client(server).items("/pods"))


@pytest.mark.parametrize("disabled", [False, True])
def test_compression(disabled):
    def answer(request):
        if "gzip" in request.headers["Accept-Encoding"]:
            return 200, gzip.compress(b'{"packed": true}'), {"Content-Encoding": "gzip"}
        return {"packed": False}

    with serving(answer) as server:
        assert client(server, **{"disable-compression": disabled}).get("/x") == {"packed": not disabled}


def test_a_server_under_a_path_as_rancher_has_it():
    with serving() as server:
        connect({"host": f"{server.url}/k8s/clusters/c-1/", "api_key": "t"}, {}).get("/a%2Fb", fieldSelector="a=b,c")
    assert server.requests[0].target == "/k8s/clusters/c-1/a%2Fb?fieldSelector=a%3Db%2Cc"


def test_a_connection_is_kept_but_not_shared_with_a_fork(monkeypatch):
    with serving() as server:
        api = client(server)
        api.get("/x"), api.get("/x")
        monkeypatch.setattr(transport, "os", SimpleNamespace(getpid=lambda: os.getpid() + 1))
        api.get("/x")
    first, second, forked = (request.port for request in server.requests)
    assert first == second != forked


def test_threads_get_their_own_answers_and_share_one_new_login():
    logins = itertools.count()
    with serving(lambda request: status(401) if request.headers["Authorization"] == "B 0" else request.query) as server:
        api = ApiClient(lambda: Endpoint(server.url, authorization=f"B {next(logins)}"))
        assert concurrently(lambda number: int(api.get("/x", n=number)["n"]), range(100)) == list(range(100))
    assert next(logins) == 2


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_the_certificate_must_have_the_name(tmp_path):
    trusted = {"certificate-authority": authority(tmp_path)}
    with serving(tls=server_tls(tmp_path, "192.0.2.9")) as server:
        for cluster in (trusted, {"tls-server-name": "192.0.2.9"}):
            with pytest.raises(ApiError, match="is not trusted") as raised:
                client(server, **cluster).get("/x")
            assert not raised.value.transient
        assert server.requests == []
        assert client(server, **trusted, **{"tls-server-name": "192.0.2.9"}).get("/x") == {}
        assert client(server, **{"insecure-skip-tls-verify": True}).get("/x") == {}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_tunnels_and_sees_only_its_own_password(tmp_path, scheme):
    pytest.importorskip("urllib3", minversion="2" if scheme == "https" else None)
    trusted, tls = {"certificate-authority": authority(tmp_path)}, server_tls(tmp_path)
    with serving(tls=tls) as server, serving(upstream=server, tls=tls if scheme == "https" else None) as proxy:
        client(server, **trusted, **{"proxy-url": proxy.url.replace("//", "//me:p%40ss@")}).get("/x")
    (tunnel,), (request,) = proxy.requests, server.requests
    assert tunnel.headers["Proxy-Authorization"] == "Basic bWU6cEBzcw==" and "Authorization" not in tunnel.headers
    assert "Proxy-Authorization" not in request.headers


def test_a_proxy_forwards_plain_http():
    with serving() as server, serving() as proxy:
        user = {"as": "me", "as-groups": ["a", "b"]}
        connect({"kubeconfig": kubeconfig(user=user, server=server.url), "proxy": proxy.url}, {}).get("/x")
    assert proxy.requests[0].target == f"{server.url}/x"
    assert proxy.requests[0].headers.get_all("Impersonate-Group") == ["a", "b"]


def test_a_socks_proxy_resolves_the_name():
    pytest.importorskip("socks")
    with serving({"ok": 1}) as server, serving(upstream=server, socks=True) as proxy:
        config = kubeconfig(server=f"http://localhost:{server.server_port}", **{"proxy-url": proxy.url})
        assert connect({"kubeconfig": config}, {}).get("/x") == {"ok": 1}
    assert proxy.requests == ["localhost"]


@pytest.mark.parametrize(("module", "package"), [(transport.__name__, "urllib3"), ("urllib3.contrib.socks", "PySocks")])
def test_a_missing_library_is_named(monkeypatch, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CpuManagerError, match=f"pip install {package}"):
        connect({"host": "a.invalid", "api_key": "t", "proxy": "socks5://b.invalid"}, {})
