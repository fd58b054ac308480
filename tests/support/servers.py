"""Remote caches for tests, all on loopback: SeaweedFS, nginx, a shared folder, and a server that fails on demand.

Each context manager yields a `Store`. Start a server once, and give each test its own `store.fresh()`.
"""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import obstore
from obstore.store import LocalStore, MemoryStore, S3Store

from .tools import find, require

HOST = "127.0.0.1"
BUCKET = "kiln"
USER = "builder"
SECRET = "s3cr3t/Pa55+word"  # every server's password, secret key or token: no output may hold it
_DIRECT = {"NO_PROXY": HOST, "no_proxy": HOST, "OPKILN_REMOTE_TOKEN": ""}
_early: list[Callable[[], Store]] = []


@dataclass(frozen=True)
class Store:
    """Use `url` under `environment`. The methods reach its objects, such as `ac/0f...`, behind opkiln's back."""

    url: str
    environment: dict[str, str]
    objects: object
    prefix: str = ""

    def fresh(self) -> Store:
        """An empty store on the same server."""
        name = uuid.uuid4().hex
        if isinstance(self.objects, LocalStore) and "://" not in self.url:
            os.mkdir(f"{self.url}/{name}")
        return replace(self, url=f"{self.url}/{name}", prefix=f"{self.prefix}{name}/")

    def names(self, kind: str = "") -> list[str]:
        """All objects, or those of "ac" or "cas"."""
        found = obstore.list(self.objects, self.prefix or None).collect()
        names = (each["path"].removeprefix(self.prefix) for each in found)
        return sorted(name for name in names if name.startswith(f"{kind}/" if kind else ("ac/", "cas/")))

    def read(self, name: str) -> bytes:
        return bytes(obstore.get(self.objects, self.prefix + name).bytes())

    def write(self, name: str, body: bytes) -> None:
        obstore.put(self.objects, self.prefix + name, body, use_multipart=False)

    def delete(self, name: str) -> None:
        obstore.delete(self.objects, self.prefix + name)

    def contents(self) -> dict[str, bytes]:
        return {name: self.read(name) for name in self.names()}


def s3_environment(port: int, *, signed: bool = True) -> dict[str, str]:
    """Overrides every variable by which a client could reach another endpoint or use other credentials."""
    return {
        **_DIRECT,
        **dict.fromkeys(("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"), f"http://{HOST}:{port}"),
        "AWS_ACCESS_KEY_ID": USER if signed else "",
        "AWS_SECRET_ACCESS_KEY": SECRET if signed else "",
        "AWS_SESSION_TOKEN": "",
        "AWS_CA_BUNDLE": "",
        "AWS_REGION": "us-east-1",
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "false",
    }


@contextmanager
def shared_folder() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="opkiln-share-") as folder:
        os.chmod(folder, 0o755)  # other users read it too
        yield Store(folder, {}, LocalStore(folder))


@contextmanager
def nginx() -> Iterator[Store]:
    """DAV behind basic authentication."""
    program = require("nginx")
    with tempfile.TemporaryDirectory(prefix="opkiln-nginx-") as folder:
        (port,) = _free_ports(1)
        os.mkdir(f"{folder}/data")
        Path(folder, "users").write_text(f"{USER}:{{PLAIN}}{SECRET}\n")
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; {"user root;" if os.geteuid() == 0 else ""}
            events {{}}
            http {{
                access_log off; {temporary}
                server {{
                    listen {HOST}:{port}; root data; client_max_body_size 0;
                    dav_methods PUT; create_full_put_path on;
                    auth_basic cache; auth_basic_user_file users;
                }}
            }}""")
        command = [program, "-p", folder, "-c", f"{folder}/nginx.conf", "-e", "stderr"]
        with _running(command, folder) as wait_until:
            wait_until(lambda: socket.create_connection((HOST, port)).close())
            yield Store(_with_login(port), _DIRECT, LocalStore(f"{folder}/data"))


@contextmanager
def seaweedfs() -> Iterator[Store]:
    """S3 that checks signatures. Unsigned requests may read."""
    if _early:
        yield _early[0]().fresh()
    else:
        with _starting_seaweedfs(require("weed")) as when_ready:
            yield when_ready()


KINDS = {"folder": shared_folder, "http": nginx, "s3": seaweedfs}


def start_seaweedfs_early(config) -> None:
    """A new SeaweedFS holds writes back for 15 s. This lets other tests run meanwhile, and the session share one."""
    if not _early and (program := find("weed")):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        _early.append(stack.enter_context(_starting_seaweedfs(program)))


@contextmanager
def _starting_seaweedfs(program: str) -> Iterator[Callable[[], Store]]:
    with tempfile.TemporaryDirectory(prefix="opkiln-weed-") as folder:
        services = [f"{name}.port{grpc}" for name in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
        ports = _free_ports(len(services))
        keys = [{"accessKey": USER, "secretKey": SECRET}]
        identities = [
            {"name": USER, "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]},
            {"name": "anonymous", "actions": ["Read"]},
        ]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        command = [
            *(program, f"-logdir={folder}", "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
            *("-volume.max=32", "-volume.minFreeSpace=0", f"-filer.localSocket={folder}/filer.sock"),
            *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock"),
            *(f"-{service}={port}" for service, port in zip(services, ports, strict=True)),
        ]
        objects = S3Store(
            BUCKET,
            endpoint=f"http://{HOST}:{ports[0]}",
            region="us-east-1",
            access_key_id=USER,
            secret_access_key=SECRET,
            client_options={"allow_http": True, "timeout": "30s"},
            retry_config={"max_retries": 0},
        )
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # each further one takes it seconds

        def when_ready() -> Store:
            # An administrator's first write makes the bucket. It is let through early, so only a second one tells.
            wait_until(lambda: [obstore.put(objects, "ready", b"yes") for _ in range(2)])
            return Store(f"s3://{BUCKET}", s3_environment(ports[0]), objects)

        try:
            with _running(command, folder, **one_volume) as wait_until:
                yield when_ready
        finally:
            for service, port in zip(services, ports, strict=True):  # no option moves these sockets
                Path(f"/tmp/seaweedfs-{service.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


class FaultyServer(ThreadingHTTPServer):
    """A store in memory, as `http` or `s3`, that misbehaves as its attributes say. They may be set at any time.

    fault: None; a status; "stall" (never answers); "stall body"; "cut" (half a body); "hang up"; "page" (HTML for
        all); "huge" (announces a terabyte); "no bucket"; "hide" (403 for what is missing). `stop()` makes it refuse.
    methods, after: the fault applies to these methods only, and once so many requests have come.
    latency: seconds added to each answer.  rate: bytes a second at which bodies move.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__((HOST, 0), _Handler)
        self.fault: str | int | None = None
        self.methods = ("GET", "HEAD", "PUT")
        self.after = 0
        self.latency = 0.0
        self.rate: float | None = None
        self.requests: list[tuple[str, str, dict[str, str]]] = []  # method, path, headers in lower case
        self.stopped = threading.Event()
        self.objects = MemoryStore()
        self.http = Store(f"{_with_login(self.server_port)}/{BUCKET}", _DIRECT, self.objects, f"{BUCKET}/")
        self.s3 = Store(f"s3://{BUCKET}", s3_environment(self.server_port), self.objects, f"{BUCKET}/")

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # without the base class's look-up of the host's name
        self.server_port = self.socket.getsockname()[1]

    def stop(self) -> None:
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def faulty(fault: str | int | None = None) -> Iterator[FaultyServer]:
    """Also takes the fault "refuse"."""
    server = FaultyServer()
    server.fault = fault
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        if fault == "refuse":
            server.stop()
        yield server
    finally:
        server.stop()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FaultyServer

    def _serve(self) -> None:
        server = self.server
        applies = self.command in server.methods and len(server.requests) >= server.after
        fault = server.fault if applies else None
        server.requests.append((self.command, self.path, {key.lower(): text for key, text in self.headers.items()}))
        if fault == "stall":
            server.stopped.wait()
        if fault == "hang up" or server.stopped.is_set():
            self.close_connection = True
            return
        sent = b"".join(map(self.rfile.read, self._paced(int(self.headers.get("Content-Length", 0)))))
        time.sleep(server.latency)
        status, body = self._answer(fault, sent)
        self.send_response(status)
        self.send_header("Content-Length", str(1 << 40 if fault == "huge" else len(body)))
        self.send_header("Last-Modified", self.date_time_string())
        self.send_header("ETag", '"0"')
        self.end_headers()
        broken = fault in ("cut", "stall body", "huge")
        if self.command != "HEAD":
            start = 0
            for size in self._paced(len(body) // 2 if broken else len(body)):
                self.wfile.write(body[start : (start := start + size)])
        if fault == "stall body":
            server.stopped.wait()
        self.close_connection = broken

    do_GET = do_HEAD = do_PUT = _serve

    def _answer(self, fault: str | int | None, sent: bytes) -> tuple[int, bytes]:
        if isinstance(fault, int):  # quotes the credentials, as some servers do
            login = base64.b64encode(f"{USER}:{SECRET}".encode()).decode()
            return fault, f"<Error>{self.headers.get('Authorization')} {login} {SECRET}</Error>".encode()
        if fault in ("page", "cut", "stall body", "huge"):
            return 200, b"<html>Please sign in to this network.</html>"
        if fault == "no bucket":
            return 404, b"<Error><Code>NoSuchBucket</Code></Error>"
        if self.command == "PUT":
            obstore.put(self.server.objects, self.path, sent)
            return 200, b""
        try:
            return 200, bytes(obstore.get(self.server.objects, self.path).bytes())
        except FileNotFoundError:
            return 403 if fault == "hide" else 404, b""

    def _paced(self, total: int) -> Iterator[int]:
        for start in range(0, total, 1 << 16):
            size = min(1 << 16, total - start)
            if self.server.rate:
                time.sleep(size / self.server.rate)
            yield size

    def log_message(self, *_) -> None:
        pass


def _with_login(port: int) -> str:
    return f"http://{USER}:{quote(SECRET, safe='')}@{HOST}:{port}"


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def _running(command: list[str], folder: str, **environment: str) -> Iterator[Callable]:
    """The server sees none of our environment: no proxy, credentials or configuration."""
    log = Path(folder, "server.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"HOME": folder, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def wait_until(probe: Callable[[], object]) -> None:
        deadline = time.monotonic() + 60
        while True:
            with suppress(OSError, obstore.exceptions.BaseError):
                probe()
                return
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.05)

    try:
        yield wait_until
    finally:
        process.send_signal(signal.SIGKILL)  # its data is thrown away, and a clean exit takes seconds
        process.wait()
