"""Remotes that are down, slow or wrong, and how they are addressed."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import servers
from support.caches import Client

from opkiln.cache.address import parse_address
from opkiln.cache.folder import Folder
from opkiln.cache.transports import s3_config
from opkiln.errors import KilnError

KEYS = [f"key {number}" for number in range(24)]


@pytest.fixture(scope="module", autouse=True)
def _warm_up_for_the_next_module(pytestconfig):
    servers.start_seaweedfs_early(pytestconfig)


@pytest.fixture
def server():
    with servers.faulty() as server:
        yield server


@pytest.fixture(params=["http", "s3"])
def store(request, server, monkeypatch):
    return use(getattr(server, request.param), monkeypatch)


def use(store, monkeypatch, **more):
    for name, value in (store.environment | more).items():
        monkeypatch.setenv(name, value)
    return store


def build(folder, url, **options):
    """Returns the warnings of a build that must succeed locally."""
    with Client(folder, url, **options) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: client.hits(key) or client.store(key), KEYS))
    assert all(map(Client(folder).hits, KEYS))
    assert "s3cr3t" not in str(client.warnings)
    return client.warnings


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("stall", "did not answer within 0.2 s"),
        ("stall body", "did not answer within 0.2 s"),
        ("cut", "cut an answer short"),
        ("hang up", "cannot be reached"),
        ("no bucket", "no such bucket"),
        ("page", "is damaged"),
        ("huge", "size limit"),
        *((status, f"status {status}") for status in (401, 403, 500, 503)),
    ],
)
def test_a_faulty_remote_costs_one_warning_and_is_dropped(server, store, tmp_path, fault, cause):
    server.fault = fault
    (warning,) = build(tmp_path, store.url, timeout=0.2 if "stall" in str(fault) else 20)
    assert cause in warning
    assert len(server.requests) <= 16


def test_a_remote_that_refuses_costs_one_warning(server, store, tmp_path):
    server.stop()
    (warning,) = build(tmp_path, store.url, push=True)
    assert "refused the connection" in warning


def test_a_remote_may_stop_during_a_build(server, store, tmp_path):
    assert build(tmp_path / "a", store.url, push=True) == []
    with Client(tmp_path / "b", store.url, push=True) as client:
        assert client.hits(KEYS[0])
        server.stop()
        assert not client.hits(KEYS[1])
        client.store(KEYS[1])
        assert client.hits(KEYS[1])
    assert len(client.warnings) == 1


def test_a_remote_that_is_always_just_in_time_is_dropped(server, store, tmp_path):
    server.latency = 0.2
    (warning,) = build(tmp_path, store.url, timeout=0.4)
    assert "answer" in warning
    assert len(server.requests) <= 16


def test_a_large_transfer_may_take_longer_than_the_timeout(server, monkeypatch, tmp_path):
    store, body = use(server.http, monkeypatch), os.urandom(1_500_000)
    server.rate = 2_000_000
    with Client(tmp_path / "a", store.url, push=True, timeout=0.5) as first:
        first.store("k", body=body)
    with Client(tmp_path / "b", store.url, timeout=0.5) as second:
        assert second.find("k").result.files["K.o"] == body
    assert first.warnings == second.warnings == []


def test_a_large_upload_to_a_stalled_remote_is_given_up(server, monkeypatch, tmp_path):
    server.fault, server.after = "stall", 2
    with Client(tmp_path, use(server.http, monkeypatch).url, push=True, timeout=0.3) as client:
        client.store("k", body=os.urandom(5_000_000))
    assert [method for method, _, _ in server.requests] == ["GET", "PUT", "PUT", "HEAD"]
    assert ["did not answer" in warning for warning in client.warnings] == [True]


def test_a_hung_shared_folder_is_dropped(tmp_path, monkeypatch):
    released, get = threading.Event(), Folder.get
    (share := tmp_path / "share").mkdir()
    monkeypatch.setattr(Folder, "get", lambda self, *a: released.wait() if self.path == str(share) else get(self, *a))
    try:
        (warning,) = build(tmp_path / "local", share.as_uri(), timeout=0.2)
    finally:
        released.set()
    assert "did not answer" in warning


def test_an_interrupt_does_not_wait_for_uploads(server, store, tmp_path):
    server.fault = "stall"
    client = Client(tmp_path, store.url, push=True, timeout=1000)
    client.store("k")
    client.cache.close(wait=False)
    assert client.warnings == store.names() == []
    assert Client(tmp_path).hits("k")


def test_a_remote_that_refuses_uploads_still_serves(server, store, tmp_path):
    with Client(tmp_path / "a", store.url, push=True) as client:
        client.store("theirs")
    server.fault, server.methods = 403, ("PUT",)
    with Client(tmp_path / "b", store.url, push=True) as client:
        client.cache.push([client.store("ours")])
        assert client.hits("theirs")
    assert ["nothing more is pushed" in warning for warning in client.warnings] == [True]


def test_pushing_again_uploads_nothing(server, store, tmp_path):
    with Client(tmp_path, store.url, push=True) as client:
        entry = client.store("k")
    server.requests.clear()
    assert Client(tmp_path, store.url, push=True).cache.push([entry]) == []
    assert {method for method, _, _ in server.requests} == {"GET", "HEAD"}


def test_a_bucket_may_answer_403_for_what_is_missing(server, monkeypatch, tmp_path):
    store, server.fault = use(server.s3, monkeypatch), "hide"
    assert build(tmp_path / "a", store.url, push=True) == []
    client = Client(tmp_path / "b", store.url)
    assert not client.hits("missing")
    assert client.hits(KEYS[0])
    assert client.warnings == []


def headers_sent(server, url, folder):
    client = Client(folder, url)
    client.find("k")
    assert client.warnings == []
    return server.requests[-1][2]


def test_s3_requests_are_signed_only_with_credentials(server, monkeypatch, tmp_path):
    headers = headers_sent(server, use(server.s3, monkeypatch).url, tmp_path)
    assert headers["authorization"].startswith(f"AWS4-HMAC-SHA256 Credential={servers.USER}/")
    assert "x-amz-security-token" not in headers
    use(server.s3, monkeypatch, AWS_SESSION_TOKEN="token")
    assert headers_sent(server, server.s3.url, tmp_path)["x-amz-security-token"] == "token"
    use(server.s3, monkeypatch, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert "authorization" not in headers_sent(server, server.s3.url, tmp_path)


def test_the_endpoint_is_used_as_we_read_it(server, monkeypatch, tmp_path):
    use(server.s3, monkeypatch, AWS_ENDPOINT_URL_S3=server.s3.environment["AWS_ENDPOINT"] + "/below ")
    headers_sent(server, server.s3.url, tmp_path)
    assert server.requests[-1][1].startswith("/below/kiln/ac/")


def test_a_malformed_endpoint_only_warns(server, monkeypatch, tmp_path, capfd):
    (warning,) = build(tmp_path, use(server.s3, monkeypatch, AWS_ENDPOINT_URL_S3="http://127.0.0.1:1/a b").url)
    assert "malformed" in warning
    assert capfd.readouterr().err == ""


def test_half_a_pair_of_keys_is_named(server, monkeypatch, tmp_path):
    (warning,) = build(tmp_path, use(server.s3, monkeypatch, AWS_ACCESS_KEY_ID="").url)
    assert "only one is set" in warning
    assert server.requests == []


def test_a_token_is_sent_as_a_bearer(server, monkeypatch, tmp_path):
    use(server.http, monkeypatch, OPKILN_REMOTE_TOKEN="token\n")
    url = parse_address(server.http.url).place
    assert headers_sent(server, url, tmp_path)["authorization"] == "Bearer token"


def test_uploads_have_a_length_and_no_checksum_header(server, store, tmp_path):
    with Client(tmp_path, store.url, push=True) as client:
        client.store("k")
    uploads = [headers for method, _, headers in server.requests if method == "PUT"]
    assert len(uploads) >= 3
    assert all("content-length" in headers and "checksum" not in " ".join(headers) for headers in uploads)


@pytest.mark.parametrize("host", ["obs.cn-north-4.myhuaweicloud.com", "https://obs.obs.cn-north-4.myhuaweicloud.com/"])
def test_obs_is_addressed_by_virtual_host(host):
    config = s3_config("obs", {"AWS_ENDPOINT_URL": host})
    assert config["aws_endpoint_url_s3"] == "https://obs.obs.cn-north-4.myhuaweicloud.com"
    assert (config["virtual_hosted_style_request"], config["region"]) == (True, "cn-north-4")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "s3://",
        "s3:/bucket",
        "s3://key:s3cr3t@bucket",
        "ftp://user:s3cr3t@localhost",
        "user:s3cr3t@localhost/cache",
        "http://user:s3cr3t/more@localhost",
        "http://user:123/s3cr3t@localhost",
        "http://localhost/?token=s3cr3t",
        "http://[::1",
        "file://elsewhere/cache",
    ],
)
def test_a_malformed_remote_is_refused_without_being_quoted(tmp_path, url):
    with pytest.raises(KilnError, match="remote cache") as caught:
        Client(tmp_path, url)
    assert "s3cr3t" not in str(caught.value)
