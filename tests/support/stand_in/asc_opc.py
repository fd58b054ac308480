"""A stand-in for the vendor's compile driver. It is no compiler: its objects hold preprocessed text.

Like the real one it imports the impl module, probes for tiling keys, runs `make` over them through the launcher, and
ignores make's status. Tests steer it through files in $HOME/stand-in: see support/toolkit.py.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
import types

CONTROL = os.environ["HOME"] + "/stand-in"
FLAGS = dict(word[2:].split("=", 1) for word in sys.argv[2:])
with open(FLAGS["input_param"]) as shard_file:
    SHARD = json.load(shard_file)
[ENTRY] = SHARD["op_list"]
NAME = ENTRY["bin_filename"]


def told(behaviour):
    """Whether a test has asked for this of a shard whose name starts with one of the lines of that file."""
    try:
        with open(f"{CONTROL}/{behaviour}") as file:
            return NAME.startswith(tuple(file.read().split()))
    except FileNotFoundError:
        return False


def note(log, text):
    with open(f"{CONTROL}/{log}", "a") as file:
        file.write(text + "\n")


def tiling_layout(op_type):
    """The real driver asks the library; this one takes the library's bytes for its answer."""
    try:
        with open(os.environ["ASCEND_CUSTOM_OPP_PATH"] + "/op_impl/ai_core/tbe/op_tiling/liboptiling.so", "rb") as file:
            found = re.findall(rb"LAYOUT " + op_type.encode() + rb" [ -~]*", file.read())
    except FileNotFoundError:
        found = []
    return found[0] if found else None


def compile_op(source, entry, info, options, channel, compile_option):
    work, debug = FLAGS["debug_dir"], FLAGS.get("op_debug_config", "")
    launcher = [path for path in [os.environ.get("ASCENDC_CCACHE_EXECUTABLE", "")] if path.endswith("ccache")]
    by_unit = json.loads(compile_option).get("compile_options", {})
    extra = [word for flags in by_unit.values() for flag in flags for word in flag.split()]
    bisheng = os.environ["ASCEND_HOME_PATH"] + f"/{os.uname().machine}-linux/ccec_compiler/bin/bisheng"
    base = [*([] if told("no_launcher") else launcher), bisheng, *options, *extra, source]
    if subprocess.call([*base, "-E", "-o", f"{work}/probe.i"]):
        sys.exit(1)
    with open(f"{work}/probe.i", encoding="utf-8", errors="replace") as file:
        text = file.read()
    layout = b""
    if "GET_TILING_DATA(" in text and "REGISTER_TILING_DEFAULT" not in text:
        layout = tiling_layout(info.op_type)
        if layout is None:
            print(f"[ERROR] [unit] {info.op_type} do not registe tiling struct!!!")
    keys = list(dict.fromkeys(re.findall(r"TILING_KEY_IS\((\d+)\)", text))) or ["0"]
    keys = [key for key in keys if key in FLAGS.get("tiling_key", key).split(",")]
    if not keys:
        print("[WARNING] None of the given tiling keys are in the supported list.")
        sys.exit(1)
    with open(f"{work}/keys.mk", "w") as file:
        file.write("all: " + " ".join(f"{work}/{key}.o" for key in keys) + "\n")
        for key in keys:
            command = shlex.join([*base, "-c", f"-DTILING_KEY_VAR={key}", "-o", f"{work}/{key}.o"])
            file.write(f"{work}/{key}.o:\n\t@{command.replace('$', '$$')}\n")
    subprocess.call(["make", "-f", f"{work}/keys.mk"], close_fds=False)
    image = f"{FLAGS['soc_version']} {debug} {compile_option} {os.environ.get('ASCENDC_COV')}\n".encode()
    for key in keys:
        if not os.path.exists(f"{work}/{key}.o"):
            sys.exit(f"ld.lld: error: cannot open {work}/{key}.o")
        with open(f"{work}/{key}.o", "rb") as file:
            image += file.read()
    write_outputs(image + (layout or b""), keys, "ENABLE_DETERMINISTIC" in text)


def write_outputs(image, keys, deterministic):
    image = b"" if told("empty_object") else image
    tensors = "/".join(tensor["dtype"] for tensor in ENTRY["inputs"] + ENTRY["outputs"])
    for suffix, mode in [("", "false"), ("_deterministic", "true")] if deterministic else [("", "ignore")]:
        support = {
            "implMode": FLAGS["impl_mode"].split(",")[0],
            "simplifiedKeyMode": 0,
            "simplifiedKey": [f"{SHARD['op_type']}/d={mode},p={FLAGS['impl_mode']}/{tensors}"],
            "inputs": ENTRY["inputs"],
            "outputs": ENTRY["outputs"],
            "deterministic": mode,
        }
        description = {
            "binFileName": "Other" if told("wrong_name") else NAME + suffix,
            "binFileSuffix": ".o",
            "coreType": "VectorCore",
            "kernelName": NAME,
            "sha256": hashlib.sha256(b"older" if told("wrong_digest") else image).hexdigest(),
            "kernelList": [] if told("no_kernels") else [{"kernelName": f"{NAME}_{key}"} for key in keys],
            "supportInfo": support,
        }
        if not told("no_object"):
            with open(f"{FLAGS['output']}/{NAME}{suffix}.o", "wb") as file:
                file.write(image)
        with open(f"{FLAGS['output']}/{NAME}{suffix}.json", "w") as file:
            file.write(json.dumps(description)[: 20 if told("cut_json") else None])
    if told("extra_file"):
        open(f"{FLAGS['output']}/stray.o", "w").close()


def install_vendor_modules():
    def decorator(*arguments, **keywords):
        return lambda function: function

    class Anything(types.ModuleType):
        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
            return vendor.get(name, decorator if name.islower() and name.count("_") > 1 else self)

    vendor = {
        "compile_op": compile_op,
        "OpInfo": types.SimpleNamespace,
        "register_operator": decorator,
        "asc_op_compiler": (module := Anything("vendor")),
        "get_current_build_config": lambda name: None,
    }
    for name in ("", ".common", ".common.buildcfg", ".common.utils"):
        sys.modules[f"asc_op_compile_base{name}"] = module


def main():
    note("calls", f"{FLAGS['soc_version']} {NAME} {os.getpid()} {sys.version_info[1]}")
    if told("kill_once") and not os.path.exists(f"{CONTROL}/killed"):
        note("killed", NAME)
        os.kill(os.getpid(), 9)
    while told("hold"):
        time.sleep(0.01)
    if told("hog"):
        ballast = b"x" * (200 << 20)
        note("hogs", f"+{len(ballast)}")
        time.sleep(0.7)
        note("hogs", "-")
    if told("exit_1"):
        sys.exit("[ERROR] told to fail")
    if not told("no_output"):
        install_vendor_modules()
        module = {"__file__": sys.argv[1]}
        with open(sys.argv[1], encoding="utf-8") as file:
            exec(file.read(), module)
        attrs = [attr["value"] for attr in ENTRY.get("attrs", [])]
        mode = FLAGS["impl_mode"].split(",")[0]
        module[FLAGS["main_func"]](*ENTRY["inputs"], *ENTRY["outputs"], *attrs, NAME, impl_mode=mode)


main()
