"""Move named objects to and from S3, HTTP or a shared folder. Knows nothing of time limits."""

import base64
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

lazy import obstore
lazy from obstore.store import HTTPStore, S3Store

from . import entries
from .address import Address
from .entries import MAX_RECORD_BYTES, OVERSIZED, Candidate, DamageError
from .folder import Folder

type Progress = Callable[[int], None]

# Every pusher leaves this blob. Whoever can read it knows that a 403 for another name only means "not there".
_MARKER = b"opkiln cache\n"
MARKER_NAME = entries.blob_name(entries.digest_of(_MARKER))


class RemoteError(Exception):
    """A store's fault, in our own words: a client's or a server's could quote credentials."""

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


class Transport(Protocol):
    def get(self, name: str, limit: int, progress: Progress) -> bytes | None: ...
    def has(self, name: str) -> bool: ...
    def put(self, name: str, body: bytes) -> None: ...
    def add(self, name: str, candidate: Candidate) -> None: ...


def connect(address: Address, *, push: bool, shared: bool) -> Transport:
    if address.kind == "folder":
        return _SharedFolder(address.place, push=push, shared=shared)
    # Only the caller can tell a large transfer from a stalled one, so the client's own limits are out of the way.
    client: Any = {"allow_http": True, "timeout": "1h", "connect_timeout": "1h", "user_agent": "opkiln"}
    backoff = {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=0.3), "base": 2}
    retry: Any = {"max_retries": 2, "retry_timeout": timedelta(minutes=1), "backoff": backoff}
    with _translated():
        if address.kind == "s3":
            return _Bucket(_s3_store(address.place, client, retry), push=push)
        if address.login:
            client["default_headers"] = {"Authorization": f"Basic {base64.b64encode(address.login.encode()).decode()}"}
        elif token := _credential(os.environ, "OPKILN_REMOTE_TOKEN"):
            client["default_headers"] = {"Authorization": f"Bearer {token}"}
        return _Objects(HTTPStore(_checked(address.place), client_options=client, retry_config=retry))


def _s3_store(place: str, client: Any, retry: Any) -> S3Store:
    """Either both keys or no signature: given neither, the client would ask a cloud's metadata address."""
    url = urlsplit(_checked(place))
    key, secret, token = (
        _credential(os.environ, f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    )
    if bool(key) != bool(secret):
        raise RemoteError("needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and only one is set")
    if bundle := os.environ.get("AWS_CA_BUNDLE"):
        try:
            client["root_certificate"] = Path(bundle).read_bytes()
        except OSError as error:
            raise RemoteError(f"cannot be used, as AWS_CA_BUNDLE cannot be read: {error.strerror}") from None
    config: Any = s3_config(url.netloc, os.environ) | {"skip_signature": not key}
    # Handed over like this, they replace the client's own reading, which takes an empty variable for a value.
    credentials: Any = {"access_key_id": key, "secret_access_key": secret, "token": token or None, "expires_at": None}
    return S3Store(
        url.netloc,
        prefix=unquote(url.path).strip("/") or None,
        config=config,
        client_options=client,
        retry_config=retry,
        credential_provider=lambda: credentials,
    )


def s3_config(bucket: str, environment: Mapping[str, str]) -> dict[str, str | bool]:
    """Where a bucket is. All is spelt out, as the client would fill a gap from the environment in its own way."""

    def first(*names: str) -> str:
        return next((value for name in names if (value := environment.get(name, "").strip())), "")

    region = first("AWS_REGION", "AWS_DEFAULT_REGION")
    endpoint = first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    endpoint = endpoint or f"s3.{region or 'us-east-1'}.{domain}"
    url = urlsplit(_checked(endpoint if "://" in endpoint else f"https://{endpoint}"))
    obs = re.search(r"(?:^|\.)obs\.([a-z0-9-]+)\.myhuaweicloud\.(?:com|eu)$", url.hostname or "")
    virtual = bool(obs) or first("AWS_VIRTUAL_HOSTED_STYLE_REQUEST").lower() in ("1", "true", "yes", "on")
    if virtual and not url.netloc.startswith(f"{bucket}.obs." if obs else f"{bucket}."):
        url = url._replace(netloc=f"{bucket}.{url.netloc}")
    return {
        "aws_endpoint_url_s3": url.geturl().rstrip("/"),
        "virtual_hosted_style_request": virtual,
        "region": region or (obs[1] if obs else "us-east-1"),
    }


def _checked(url: str) -> str:
    """The client panics at a malformed URL, and prints a backtrace."""
    if not re.fullmatch(r"(s3|https?)://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[^\s?#<>`]*)?", url, re.ASCII):
        raise RemoteError("has a malformed URL or endpoint")
    return url


def _credential(environment: Mapping[str, str], name: str) -> str:
    value = environment.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise RemoteError(f"cannot be used, as {name} has characters that no credential has")
    return value


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except RemoteError, DamageError:
        raise
    except Exception as error:
        text = str(error)
        if "NoSuchBucket" in text:
            raise RemoteError("has no such bucket") from None
        if status := re.search(r"status code: (\d{3})", text):
            raise RemoteError(f"answered with status {status[1]}", int(status[1])) from None
        if isinstance(error, FileNotFoundError):
            raise RemoteError("answered with status 404", 404) from None
        causes = {
            "refused": "refused the connection",
            "dns error": "has a host name that cannot be resolved",
            "certificate": "has a certificate that is not trusted",
            "redirect": "redirects elsewhere, as for a wrong region",
            "content-length": "sent no Content-Length",
        }
        known = (cause for word, cause in causes.items() if word in text.lower())
        raise RemoteError(next(known, "cannot be reached, or is set up wrongly")) from None


class _Objects:
    def __init__(self, store: HTTPStore | S3Store) -> None:
        self._store = store

    def get(self, name: str, limit: int, progress: Progress) -> bytes | None:
        return self._unless_absent(lambda: self._download(name, limit, progress))

    def has(self, name: str) -> bool:
        return self._unless_absent(lambda: obstore.head(self._store, name)) is not None

    def put(self, name: str, body: bytes) -> None:
        with _translated():
            obstore.put(self._store, name, body, use_multipart=False)

    def add(self, name: str, candidate: Candidate) -> None:
        older = []
        with suppress(DamageError):
            older = entries.decode_list(self.get(name, MAX_RECORD_BYTES, lambda _: None) or b"", name)
        self.put(name, entries.encode_list(name, entries.merged(candidate, older)))

    def _download(self, name: str, limit: int, progress: Progress) -> bytes:
        answer = obstore.get(self._store, name)
        if answer.meta["size"] > limit:
            raise DamageError(OVERSIZED)
        chunks, size = [], 0
        try:
            for chunk in answer.stream(min_chunk_size=1 << 15):
                if (size := size + len(chunk)) > limit:
                    raise DamageError(OVERSIZED)
                chunks.append(chunk)
                progress(len(chunk))
        except obstore.exceptions.BaseError:
            raise RemoteError("cut an answer short") from None
        return b"".join(chunks)

    def _unless_absent[T](self, request: Callable[[], T]) -> T | None:
        try:
            with _translated():
                return request()
        except RemoteError as error:
            if self._means_absent(error.status):
                return None
            raise

    def _means_absent(self, status: int) -> bool:
        return status == 404


class _Bucket(_Objects):
    """S3 answers 403 for a missing object to those who may not list the bucket."""

    def __init__(self, store: S3Store, *, push: bool) -> None:
        super().__init__(store)
        self._must_mark = push
        self._marking = threading.Lock()
        self._readable = False

    def put(self, name: str, body: bytes) -> None:
        self._mark()
        super().put(name, body)

    def _mark(self) -> None:
        with self._marking:  # stores throttle concurrent writes to one name
            if self._must_mark:
                super().put(MARKER_NAME, _MARKER)
                self._must_mark = False

    def _means_absent(self, status: int) -> bool:
        if status == 403 and not self._readable:
            with suppress(RemoteError):
                self._mark()
            with _translated():
                obstore.head(self._store, MARKER_NAME)
            self._readable = True
        return status in (403, 404)


class _SharedFolder:
    def __init__(self, path: str, *, push: bool, shared: bool) -> None:
        self._folder = Folder(path, shared=shared)
        # Its parents are never made: they may be a share that is not mounted.
        if not os.path.isdir(path) and not (push and os.path.isdir(os.path.dirname(path))):
            raise RemoteError("is not a folder")

    def get(self, name: str, limit: int, progress: Progress) -> bytes | None:
        return self._folder.get(name, limit, progress)

    def has(self, name: str) -> bool:
        return self._folder.has(name)

    def put(self, name: str, body: bytes) -> None:
        self._folder.put(name, body)

    def add(self, name: str, candidate: Candidate) -> None:
        self._folder.change_list(name, lambda older: entries.merged(candidate, older))
