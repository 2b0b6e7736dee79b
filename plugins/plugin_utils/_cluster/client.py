"""A thin client for the Kubernetes API: paths in, raw JSON out."""

from __future__ import annotations

import http.client
import json
import ssl
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .endpoint import Endpoint, Response, missing_package

if TYPE_CHECKING:
    from .transport import Transport

Json = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

API_REFUSED = Code("api_request_failed", "error", "The API server refused or failed a request.")
API_UNREACHABLE = Code("api_unreachable", "error", "The API server does not answer.")
API_TLS = Code("api_tls_failed", "error", "No trusted TLS connection to the API server can be made.")

AGENT = "nodeops.cpu_manager"
PAGE_SIZE = 500
CONCURRENCY = 16
LIST_RESTARTS = 3

_REMEDIES = {
    401: "The credentials are missing, wrong or expired: log in again, or give valid ones in cpu_manager_kubeconfig "
    "or K8S_AUTH_API_KEY (the modules' `kubeconfig` or `api_key`).",
    403: "Give this account the permission (examples/rbac.yml lists them), or use another.",
    404: "Check the name, and that the connection leads to the right cluster.",
    429: "The API server is throttling this account. Run again when it is less busy.",
}


class ApiError(CpuManagerError):
    """`status` is the HTTP status, or 0 without an answer. `detail` is the server's own sentence.

    `retry_after` is the pause in seconds that the server asked for, or 0.
    """

    code = API_REFUSED

    def __init__(
        self,
        message: str,
        remedy: str,
        status: int = 0,
        detail: str = "",
        code: Code | None = None,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message, remedy, code)
        self.status = status
        self.detail = detail or message
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Could the same request succeed in a moment?"""
        return self.status in (429, 500, 502, 503, 504)


class ApiUnreachable(ApiError):
    code = API_UNREACHABLE

    @property
    def transient(self) -> bool:
        return True


def concurrently(call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Results in order. Every call has ended by the time the first error is raised."""
    items = list(items)
    if len(items) < 2:
        return [call(item) for item in items]
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        futures = [pool.submit(call, item) for item in items]
    return [future.result() for future in futures]


def open_transport(endpoint: Endpoint) -> Transport:
    """urllib3 is imported only here, so that what needs no API server runs without it."""
    try:
        from .transport import Transport
    except ImportError:
        raise missing_package("Talking to the API server", "urllib3") from None
    return Transport(endpoint)


class ApiClient:
    """Safe to share between threads. `log_in` is called again when the credentials expire or are refused."""

    def __init__(self, log_in: Callable[[], Endpoint], timeout: float = 30) -> None:
        self.log_in = log_in
        self._timeout = timeout
        self._guard = threading.Lock()
        self._transport = open_transport(log_in())
        self._clock_offset = 0.0

    @property
    def address(self) -> str:
        return self._transport.endpoint.address

    def now(self) -> float:
        """Epoch seconds by the API server's clock, as of its last answer, so that two controllers agree."""
        return time.time() + self._clock_offset

    def get(self, path: str, **query: Any) -> Json:
        return self._json("GET", path, query)

    def find(self, path: str, **query: Any) -> Json | None:
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        """Each object once, a page at a time.

        If the server's snapshot expires between pages, the list starts again and passes over what was yielded. To go
        on from the same name instead would miss a pod that was replaced meanwhile under an earlier name.
        """
        query = {"limit": PAGE_SIZE, **query}
        yielded = array("q")  # hashes of names: 8 bytes for each object
        passed_over: set[int] = set()
        restarts = 0
        while True:
            try:
                page = self.get(path, **query)
            except ApiError as error:
                if error.status != 410 or not query.pop("continue", None) or restarts == LIST_RESTARTS:
                    raise
                restarts += 1
                passed_over = set(yielded)
                continue
            objects = page.get("items") or []
            if passed_over:
                objects = [item for item in objects if _identity(item) not in passed_over]
            yielded.extend(map(_identity, objects))
            yield from objects
            query["continue"] = (page.get("metadata") or {}).get("continue")
            if not query["continue"]:
                return

    def text(self, path: str, **query: Any) -> str:
        return self._request("GET", path, query).body.decode(errors="replace")

    def create(self, path: str, body: Json, **query: Any) -> Json:
        return self._json("POST", path, query, body)

    def replace(self, path: str, body: Json, **query: Any) -> Json:
        return self._json("PUT", path, query, body)

    def patch(self, path: str, body: Json, **query: Any) -> Json:
        """A JSON merge patch. With `metadata.resourceVersion` in it, a concurrent write gives 409."""
        return self._json("PATCH", path, query, body)

    def delete(self, path: str, body: Json | None = None, **query: Any) -> Json | None:
        """`body` holds DeleteOptions fields. Returns None if the object was gone already."""
        try:
            return self._json("DELETE", path, query, {"apiVersion": "v1", "kind": "DeleteOptions", **(body or {})})
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _json(self, method: str, path: str, query: Json, body: Json | None = None) -> Json:
        response = self._request(method, path, query, body)
        parsed = json_object(response.body)
        if parsed is None:
            raise ApiError(
                f"The answer of {self.address} to {method} {path} is not a JSON object.",
                "Check that this address is a Kubernetes API server, not a login page or a dashboard.",
                response.status,
            )
        return parsed

    def _request(self, method: str, path: str, query: Json, body: Json | None = None) -> Response:
        transport = self._transport
        expiry = transport.endpoint.expires_at
        if expiry is not None and expiry <= time.time():
            transport = self._log_in_again(transport)
        response = self._send(transport, method, path, query, body)
        if response.status == 401:
            transport = self._log_in_again(transport)
            response = self._send(transport, method, path, query, body)
        if 200 <= response.status < 300:
            return response
        detail = explanation(response, transport.endpoint.authorization)
        pause = f" It asks for a pause of {response.retry_after:.0f} s." if response.retry_after else ""
        raise ApiError(
            f"The API server {self.address} answered {response.status} to {method} {path}: {detail}.{pause}",
            _remedy(response.status, detail),
            response.status,
            detail,
            retry_after=response.retry_after,
        )

    def _log_in_again(self, stale: Transport) -> Transport:
        with self._guard:
            if self._transport is stale:
                self._transport = open_transport(self.log_in())
            return self._transport

    def _send(self, transport: Transport, method: str, path: str, query: Json, body: Json | None) -> Response:
        encoded = urlencode({key: value for key, value in query.items() if value is not None})
        headers = {"Accept": "application/json, */*", "User-Agent": AGENT}
        content = None
        if body is not None:
            content = json.dumps(body).encode()
            headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        # A drain has its own deadline and other pods to see to, so it sits out an eviction's Retry-After itself.
        retry = not (method == "POST" and path.endswith("/eviction"))
        target = f"{path}?{encoded}" if encoded else path
        sent_at = time.time()
        try:
            response = transport.send(method, target, content, headers, self._timeout, retry)
        except (OSError, http.client.HTTPException) as error:
            raise self._connection_error(error) from None
        if "/proxy/" not in path:  # There the date is the kubelet's.
            self._note_clock(response.headers.get("Date"), sent_at)
        return response

    def _connection_error(self, error: Exception) -> ApiError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return ApiError(
                f"The certificate of {self.address} is not trusted: {error.verify_message.rstrip('.')}.",
                "Give the cluster's CA in the kubeconfig or, without one, in K8S_AUTH_SSL_CA_CERT (the modules' "
                "`ca_cert`), and use a name that the certificate has.",
                code=API_TLS,
            )
        cut_off = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
        if isinstance(error, ssl.SSLError) and not cut_off and "EOF" not in str(error):
            return ApiError(
                f"TLS with {self.address} failed: {error.reason}.",
                "Check that the port speaks HTTPS, and that the client certificate is valid for this cluster.",
                code=API_TLS,
            )
        through = " through the proxy" if self._transport.endpoint.proxy else ""
        return ApiUnreachable(
            f"The API server {self.address} cannot be reached{through}: {reason_of(error)}.",
            "Check the address and that the controller can connect to it, and run again.",
        )

    def _note_clock(self, date: str | None, sent_at: float) -> None:
        try:
            stamped = parsedate_to_datetime(date or "").timestamp()
        except (TypeError, ValueError):
            return
        # The header counts whole seconds, and was written at some time between our request and now. Only what
        # neither rounding nor a slow answer explains is a difference between the clocks.
        least, most = stamped - time.time(), stamped + 1 - sent_at
        if most - least < 3 or not least <= self._clock_offset <= most:
            offset = min(max(0.0, least), most)
            self._clock_offset = offset if abs(offset) > 2 else 0.0


def _identity(item: Json) -> int:
    return hash((item["metadata"].get("namespace"), item["metadata"].get("name")))


def _remedy(status: int, detail: str) -> str:
    if status == 403 and "cannot impersonate" in detail:
        return "Allow this account to impersonate, or remove `as` from the kubeconfig's user."
    if 300 <= status < 400:
        return "Redirects are not followed. Give the API server's own address, not a login page's."
    return _REMEDIES.get(status, "Check the cluster's health, and run again.")


def reason_of(error: Exception) -> str:
    return (error.strerror or str(error)) if isinstance(error, OSError) else type(error).__name__


def json_object(content: bytes) -> Json | None:
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def explanation(response: Response, authorization: str | None) -> str:
    """One line from a failed answer. Only a Status is quoted: a gateway's error page may echo our headers."""
    status = json_object(response.body) or {}
    if status.get("kind") != "Status" or not status.get("message"):
        return http.client.responses.get(response.status, "no reason given")
    text = str(status["message"])
    if authorization:
        text = text.replace(authorization.partition(" ")[2], "(hidden)")
    return " ".join(text.split())[:600].rstrip(".")
