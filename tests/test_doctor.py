"""`opkiln doctor` reports on the set-up, changes nothing, and always answers."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.toolkit import make_toolkit
from support.trees import Tree, standard_tree

SYMBOLS = ["pv_init", "pv_launch_sub_core", "pv_step", "pv_mem_write", "pv_mem_read", "pv_reg_write"]


def doctor(tree, *arguments, **more):
    """Each check's lines, as `verdict: text`."""
    checks = {}
    for finding in json.loads(tree.run("doctor", "--json", *arguments, **more).out):
        assert "\n" not in finding["text"]
        checks[finding["check"]] = checks.get(finding["check"], "") + f"{finding['verdict']}: {finding['text']}\n"
    return checks


def test_a_sound_host_tree_is_well_and_is_left_untouched(tmp_path):
    tree = standard_tree(tmp_path)
    out = tree.run("doctor", program="doit").out
    assert out.endswith("All is well.\n")
    assert "C++ compiler" in out
    assert "asc_opc" not in out
    assert not (tree / "build").exists()
    assert not tree.cache.exists()


def test_it_answers_without_settings_and_with_broken_ones(tmp_path):
    tree = Tree(tmp_path)
    checks = doctor(tree, env={"ASCEND_HOME_PATH": str(tmp_path / "absent")})
    assert "opkiln init" in checks["ops.toml"]
    assert checks["toolkit"].startswith("problem")
    assert "set_env.sh" in checks["toolkit"]
    assert str(tree.cache) in checks["cache"]
    tree.write("ops.toml", "[project]\nopps = []\n")
    checks = doctor(tree, "--toolchain", "host", env={"CXX": "no-such-c++"})
    assert checks["ops.toml"].startswith("problem: ops.toml:2:")
    assert checks["C++ compiler"].startswith("problem: no C++ compiler")


def test_it_lists_the_trees_own_faults(tmp_path):
    tree = standard_tree(tmp_path)
    tree.replace("doit.cfg", "socs = ", "sock = ")
    tree.append("ops.toml", "[kernel.lost]\n")
    tree.write("ops/gamma/CMakeLists.txt", "house_rule(gamma)\n")
    tree.write("ops/alpha/op_host/config/ascend910b/alpha_simplified_key.ini", "[Alpha]\ndefault=many\n")
    tree.write("cmake/third_party/opbase.cmake", "set(OPBASE_TAG_ID 0123abc)\n")
    tree.write("a-file", "")
    checks = doctor(tree, env={"OPKILN_CACHE_DIR": "a-file/cache"})
    assert checks["doit.cfg"].startswith("warning: missing or out of date: socs")
    assert "house_rule" in checks["CMake calls"]
    assert "cmake version" in checks["cmake"]
    assert "alpha_simplified_key.ini" in checks["operators"]
    assert "checkout 0123abc" in checks["opbase"]
    assert "lost.cce" in checks["kernels"]
    assert "cannot be written" in checks["cache"]


def test_it_checks_the_toolkit_and_reads_the_simulators_symbols_without_loading_it(tmp_path):
    toolkit = make_toolkit(tmp_path / "toolkit")
    tree = standard_tree(tmp_path, toolkit)
    (library := toolkit / "toolkit/tools/simulator/ascend910b1/lib/libpem_davinci.so").parent.mkdir(parents=True)

    def install(symbols):
        text = "".join(f'extern "C" void {name}() {{}}\n' for name in symbols)
        text += 'extern "C" void pv_init(); __attribute__((constructor)) void load() { pv_init(); __builtin_trap(); }'
        command = ["c++", "-shared", "-fPIC", "-s", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=text, text=True, check=True)

    install(SYMBOLS)
    checks = doctor(tree)
    assert checks["version"] == "ok: CANN 9.1.0\n"
    assert all(checks[name].startswith("ok") for name in ("asc_opc", "its Python", "bisheng", "make", "simulator"))
    assert not checks["ld.lld"].startswith("ok")  # the stand-in has none of its own
    install(SYMBOLS[1:])
    assert "does not export pv_init --" in doctor(tree)["simulator"]


def test_it_asks_the_remote_cache_and_shows_no_secret(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404 if self.path.startswith("/open") else 401)

        do_GET = do_HEAD

    tree = Tree(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        url = f"http://user:hunter2@127.0.0.1:{server.server_port}"
        answers = [doctor(tree, env={"OPKILN_REMOTE": f"{url}/{path}"}) for path in ("open", "closed")]
        server.shutdown()
    assert [checks["remote cache"].partition(":")[0] for checks in answers] == ["ok", "warning"]
    assert "hunter2" not in str(answers)
