"""`opkiln graph`."""

import json
import subprocess
from xml.etree import ElementTree

from support.tools import require


def test_a_selection_narrows_it_and_shards_expand_it(tree):
    graph = json.loads(tree.run("graph", "--json", "--ops", "gamma", "--shards").out)
    names = {node["name"] for node in graph["nodes"]}
    edges = {(edge["from"], edge["to"]): edge["order_only"] for edge in graph["edges"]}
    group = "compile:ascend910b:gamma"
    shards = {f"{group}:{path.stem}" for path in tree.objects("gamma")}
    assert {name for name in names if name.startswith("compile:ascend910b:")} == {group, *shards}
    assert {name for edge in edges for name in edge} == names
    for shard in shards:
        assert (edges["op_info:gamma", shard], edges["copy_src", shard], edges[shard, group]) == (False, True, False)
    assert tree.build().shards == {"up_to_date": 6}


def test_a_task_gives_only_what_leads_to_it(tree):
    graph = json.loads(tree.run("graph", "gen_impl:ascend910b:alpha", "--json").out)
    assert graph["edges"] == [{"from": "op_info:alpha", "to": "gen_impl:ascend910b:alpha", "order_only": False}]
    assert "Did you mean 'compile'?" in tree.run("graph", "compiel", status=3).err


def test_graphviz_draws_odd_names_as_text(tree):
    odd = '<b>"x" &lt; \\N];\x1b\\'
    tree.replace("ops.toml", "[project]\n", f'[project]\nstage = {{ {json.dumps(odd)} = "ops/common/op_kernel" }}\n')
    drawn = subprocess.run([require("dot"), "-Tsvg"], input=tree.run("graph").out, text=True, capture_output=True)
    assert drawn.stderr == ""
    labels = {each.text for each in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}text")}
    assert {"binary", "compile:ascend910b:beta", "copy_src:" + odd.replace("\x1b", "\\x1b")} <= labels
