"""`--cluster`, on a real Dask cluster on loopback."""

import shutil
import signal
import socket
import subprocess

import psutil
import pytest
from support.clusters import Cluster
from support.toolkit import make_toolkit
from support.trees import Tree, wait_for

pytest.importorskip("distributed", reason="the cluster extra is not installed")


@pytest.fixture
def cold(tree):
    """Described, but with no shard built or cached."""
    tree.run("clean", "compile")
    shutil.rmtree(tree.cache)
    return tree


@pytest.fixture
def remote(toolkit, tmp_path):
    """The workers' machine: its own home, and a toolkit at another path."""
    return Tree(tmp_path / "remote", shutil.copytree(toolkit, tmp_path / "their-toolkit", symlinks=True))


@pytest.fixture
def cluster(remote, tmp_path):
    with Cluster(tmp_path / "cluster", remote.env) as started:
        yield started


def finish(process):
    out, err = process.communicate(timeout=120)
    assert "Traceback" not in out + err, out + err
    return process.returncode, out + err


def held_drivers(remote, count, start=0):
    wait_for(lambda: len(remote.control.calls()) >= start + count)
    return [psutil.Process(int(pid)) for _, _, pid, _ in remote.control.calls()[start:]]


def test_a_killed_worker_is_replaced_by_a_later_one_and_the_bytes_are_the_same(built_cann, cold, remote, cluster):
    [first] = cluster.add_workers()
    remote.control.tell("hold", "Alpha", "Beta", "Gamma")
    process = cold.start("binary", "--cluster", cluster.address)
    [orphan] = held_drivers(remote, 1)
    cluster.kill(first)
    orphan.kill()
    remote.control.stop("hold")
    remote.control.tell("slow", 0.05)
    cluster.add_workers(threads=2)

    status, text = finish(process)
    assert status == 0, text
    assert f"the worker {first.name} " in text and "was lost" in text
    assert len(remote.control.calls()) == 7 and not cold.control.calls()
    assert remote.control.most_at_once() == 2  # shards and their tiling keys together
    assert cold.outputs() == built_cann.outputs()
    shutil.rmtree(cold / "build")
    assert cold.build().shards == {"restored": 6}


def test_workers_with_other_tools_or_headers_are_refused(built_cann, cold, remote, cluster, tmp_path):
    compiler, headers = make_toolkit(tmp_path / "compiler"), make_toolkit(tmp_path / "headers")
    with next(compiler.rglob("bisheng")).open("a") as file:
        file.write("# version 2\n")
    (headers / "include/kernel_operator.h").write_text("int version_2;\n")
    one, two = (cluster.add_workers(env={"ASCEND_HOME_PATH": str(home)})[0] for home in (compiler, headers))

    text = cold.build("--cluster", cluster.address, status=1).text
    assert "every worker" in text and not cold.objects()
    warnings = {line.split()[3]: line for line in text.splitlines() if "is not used" in line}
    assert "bisheng" in warnings[one.name] and "kernel_operator.h changed" in warnings[two.name]

    cluster.add_workers(threads=2)
    assert cold.build("--cluster", cluster.address).shards == {"compiled": 6}
    assert cold.outputs() == built_cann.outputs()


def test_an_interrupt_or_a_failure_kills_remote_compilers_and_a_dead_scheduler_is_an_error(cold, remote, cluster):
    [worker] = cluster.add_workers(threads=6)
    remote.control.tell("hold", "Alpha", "Beta", "Gamma")
    process = cold.start("binary", "--cluster", cluster.address)
    drivers = held_drivers(remote, 6)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 130
    assert not any(driver.is_running() for driver in drivers)
    assert not list(worker.folder.glob("opkiln-*"))

    process = cold.start("binary", "--cluster", cluster.address)
    drivers = held_drivers(remote, 6, start=6)
    remote.control.tell("exit_1", "Gamma")
    remote.control.tell("hold", "Alpha", "Beta")
    status, text = finish(process)
    assert status == 1 and "told to fail" in text and f"on the worker {worker.name}" in text
    assert not any(driver.is_running() for driver in drivers)

    remote.control.tell("hold", "Alpha", "Beta", "Gamma")
    process = cold.start("binary", "--cluster", cluster.address)
    drivers = held_drivers(remote, 6, start=12)
    cluster.kill(cluster.scheduler)
    status, text = finish(process)
    remote.control.stop("hold")
    assert status == 1 and f"the Dask scheduler {cluster.address} was lost" in text


def test_a_bad_or_dead_address_and_a_missing_extra_are_clear_errors(cold, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"{address} cannot be reached" in cold.build("--cluster", address, status=3).err
        text = cold.build("--cluster", f"tcp://me:hunter2@{address}", status=3).text
        assert "no user or password" in text and "hunter2" not in text
        (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['distributed'] = None\n")
        assert "opkiln[cluster]" in cold.build("--cluster", address, status=3, env={"PYTHONPATH": str(tmp_path)}).err


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_set_up_by_dasks_variables_and_a_cluster_without_workers_is_an_error(cold, remote, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(certificate)
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(key)
    with Cluster(tmp_path / "cluster", remote.env | tls, "tls") as cluster:
        impatient = tls | {"DASK_OPKILN__WORKER_WAIT": "0"}
        assert "has had no worker" in cold.build("--cluster", cluster.address, env=impatient, status=1).err
        cluster.add_workers(threads=2)
        assert cold.build("--cluster", cluster.address, "--ops", "gamma", env=tls).shards == {"compiled": 2}
