"""HTTP to one server through urllib3, which keeps the connections and repeats requests."""

from __future__ import annotations

import http.client
import os
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, InsecureRequestWarning, InvalidHeader, MaxRetryError, ReadTimeoutError

from .endpoint import Endpoint, Response, basic_authorization, invalid, missing_package

CONNECT_TIMEOUT = 5
KEPT_CONNECTIONS = 32
# Seconds of Retry-After that one request sits out in all. Its caller cannot renew the rollout's lock meanwhile.
LONGEST_WAIT = 60

_IS_URLLIB3_1 = urllib3.__version__.startswith("1.")  # as Debian 12 and RHEL 9 have it


class _Retry(urllib3.Retry):
    """As client-go: up to ten more tries after a 429 or 5xx with Retry-After. A timeout is not repeated."""

    RETRY_AFTER_STATUS_CODES = frozenset({429, *range(500, 600)})
    waited = 0.0

    def parse_retry_after(self, retry_after: str) -> float:
        try:
            return super().parse_retry_after(retry_after)
        except InvalidHeader:
            return 0

    def get_backoff_time(self) -> float:
        return min(super().get_backoff_time(), 1)

    def increment(self, method: Any = None, url: Any = None, *arguments: Any, **cause: Any) -> _Retry:
        if isinstance(cause.get("error"), ReadTimeoutError):
            raise cause["error"]
        following = super().increment(method, url, *arguments, **cause)
        asked = self.get_retry_after(cause["response"]) if "response" in cause else 0
        following.waited = self.waited + (asked or 0)
        if following.waited > LONGEST_WAIT:
            raise MaxRetryError(cause["_pool"], url)  # urllib3 then hands us the answer
        return following


_ONCE = _Retry(total=False, redirect=False)
# A write that was cut off may have been carried out, so only a read is sent again.
_WRITE = _Retry(10, connect=0, read=0, other=0, allowed_methods=None, backoff_factor=0.25, raise_on_status=False)
_READ = _WRITE.new(read=2, status_forcelist=[429])


class Transport:
    """Safe to share between threads."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._pools = {os.getpid(): _pool(endpoint)}
        # A proxy that is to forward plain HTTP needs the whole URL. Everything else is tunnelled.
        forwarded = not endpoint.tls and (endpoint.proxy or "").startswith("http")
        self._prefix = (endpoint.address if forwarded else urlsplit(endpoint.url).path).rstrip("/")

    def send(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        timeout: float,
        retry: bool = True,
    ) -> Response:
        """Without an answer it raises the OSError or HTTPException that says why. Redirects are not followed."""
        if os.getpid() not in self._pools:  # A forked child must not speak on its parent's TLS sessions.
            self._pools[os.getpid()] = _pool(self.endpoint)
        try:
            answer = self._pools[os.getpid()].urlopen(
                method,
                self._prefix + target,
                body,
                self._headers(headers),
                retries=(_READ if method == "GET" else _WRITE) if retry else _ONCE,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=timeout),
            )
        except HTTPError as error:
            raise _root_cause(error) from None
        return Response(answer.status, answer.headers, answer.data, _ONCE.get_retry_after(answer) or 0)

    def _headers(self, given: Mapping[str, str]) -> Any:
        headers = urllib3.response.HTTPHeaderDict(given)  # Impersonate-Group comes once for each group.
        headers.extend(self.endpoint.impersonation)
        if self.endpoint.compression:
            headers["Accept-Encoding"] = "gzip"
        if self.endpoint.authorization:
            headers["Authorization"] = self.endpoint.authorization
        return headers


def _pool(endpoint: Endpoint) -> urllib3.HTTPConnectionPool:
    settings: dict[str, Any] = {"maxsize": KEPT_CONNECTIONS}
    if endpoint.tls:
        settings.update(
            ssl_context=endpoint.tls, cert_reqs=endpoint.tls.verify_mode, server_hostname=endpoint.server_name
        )
        if _IS_URLLIB3_1:
            endpoint.tls.check_hostname = False  # It hides an IP address from OpenSSL, and then checks the name itself.
        if endpoint.tls.verify_mode == ssl.CERT_NONE:
            urllib3.disable_warnings(InsecureRequestWarning)  # The user chose this, and would be told at each request.
    return _manager(endpoint, settings).connection_from_url(endpoint.address)


def _manager(endpoint: Endpoint, settings: dict[str, Any]) -> urllib3.PoolManager:
    if not endpoint.proxy:
        return urllib3.PoolManager(**settings)
    proxy = urlsplit(endpoint.proxy)
    address = proxy.netloc.rpartition("@")[2]
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme.startswith("socks"):
        try:
            from urllib3.contrib.socks import SOCKSProxyManager
        except ImportError:
            raise missing_package("A socks5:// proxy", "PySocks") from None
        # With the h, the proxy resolves the server's name, as it does for kubectl.
        return SOCKSProxyManager(f"socks5h://{address}", user or None, password or None, **settings)
    if proxy.scheme == "https" and _IS_URLLIB3_1:
        raise invalid("An https:// proxy needs urllib3 2 on the controller.", "Run: pip install 'urllib3>=2'.")
    headers = {"Proxy-Authorization": basic_authorization(user, password)} if user else {}
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{address}", proxy_headers=headers, proxy_ssl_context=endpoint.proxy_tls, **settings
    )


def _root_cause(error: BaseException) -> Exception:
    """The system's own error, from under urllib3's wrappers, whose messages quote URLs and object addresses."""
    while isinstance(error, HTTPError):
        wrapped = (getattr(error, "reason", None), *error.args, error.__cause__, error.__context__)
        inner = next((each for each in wrapped if isinstance(each, Exception)), None)
        if inner is None:
            break
        error = inner
    if type(error).__name__ == "CertificateError":  # from the check of names that urllib3 1.26 makes itself
        error = ssl.SSLCertVerificationError()
        error.verify_message = "it is for another name"
    return error if isinstance(error, OSError | http.client.HTTPException) else OSError(type(error).__name__)
