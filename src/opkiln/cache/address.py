"""Read a remote cache's URL, and keep its credentials apart from what may be shown."""

import os
import re
from typing import Literal
lazy from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ..errors import KilnError


class Address(Struct, frozen=True):
    kind: Literal["s3", "http", "folder"]
    place: str  # a URL or a path, without credentials
    login: str = ""  # user:password

    def __repr__(self) -> str:
        return f"Address({self.place!r})"


def parse_address(text: str) -> Address:
    """No message quotes the text: in a malformed URL, any part could be a password."""
    text = text.strip()
    if not text or not text.isprintable():
        raise _malformed("is empty or has control characters")
    if not re.match(r"[^/]*:", text):
        return Address("folder", os.path.abspath(os.path.expanduser(text)))
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise _malformed("has a malformed host or port, or a password that is not percent-encoded") from None
    if url.scheme not in ("s3", "http", "https", "file"):
        raise _malformed("is of an unknown kind")
    if url.query or url.fragment or (url.scheme != "file" and "@" in url.path):
        raise _malformed("has a `?`, `#` or `@` that is not percent-encoded")
    if url.scheme == "file":
        if url.netloc not in ("", "localhost") or not url.path.startswith("/") or "%00" in url.path:
            raise _malformed("names no absolute path on this machine")
        return Address("folder", os.path.normpath(unquote(url.path)))
    login, _, host = url.netloc.rpartition("@")
    if not url.hostname or " " in host:
        raise _malformed("names no host or bucket")
    place = f"{url.scheme}://{host}{url.path.rstrip('/')}"
    if url.scheme != "s3":
        return Address("http", place, unquote(login if ":" in login or not login else f"{login}:"))
    if login or port is not None:
        raise KilnError(
            "the remote cache's s3:// URL has more than a bucket and a prefix",
            remedy="Use AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the rest.",
        )
    return Address("s3", place)


def _malformed(cause: str) -> KilnError:
    return KilnError(
        f"the remote cache's URL {cause}",
        remedy="Set cache.remote or OPKILN_REMOTE to s3://bucket/prefix, http(s)://host/prefix or a folder.",
    )
