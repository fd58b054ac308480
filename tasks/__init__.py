"""The steps of a build, one file each. They declare; the library computes."""

from opkiln import startup

startup.prepare()  # under `doit`, this is the first of opkiln to be imported

# Each name is a module here with a function `steps(build)`, and the first word of those steps' names.
KINDS = {
    "copy_src": "stage kernel sources in build/tbe/ascendc",
    "op_info": "compile and run each operator's definition",
    "merge_ini": "merge the op info of each compute unit",
    "ops_info": "write each unit's ops-info JSON",
    "merge_proto": "merge the operators' prototypes",
    "gen_impl": "write the modules that the compile driver imports",
    "gen_bin_scripts": "write each shard's parameters, and a script that repeats its compile",
    "tiling_lib": "build the host tiling library, for the kernels that load it",
    "layouts": "ask the tiling library for each operator's struct layouts",
    "compile": "compile the kernels, one task for each shard",
    "op_config": "write each operator's list of binaries",
    "binary_info_config": "write each unit's index of binaries",
    "binary": "build everything (the default)",
    "kernel": "compile the direct kernels of ops.toml",
    "sim": "make the simulator images of direct kernels",
    "compile_commands": "write compile_commands.json, for clangd",
    "package": "archive the kernels in the toolkit's install layout",
    "verify": "compile again with no cache and no sharing, and compare",
    "part": "list what this part of a split build has made",
}
