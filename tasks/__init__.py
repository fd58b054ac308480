"""The steps of a build, one file each. They declare; the library computes."""

from opkiln.isolation import prefer_own_packages

prefer_own_packages()  # under `doit`, this is the first of opkiln to be imported

# Each name is a module here with a function `steps(build)`, and the first word of those steps' names.
KINDS = {
    "copy_src": "stage kernel sources in build/tbe/ascendc",
    "op_info": "compile and run each operator's definition",
    "merge_ini": "merge the op info of each compute unit",
    "ops_info": "write each unit's ops-info JSON",
    "merge_proto": "merge the operators' prototypes",
    "gen_impl": "write the modules that the compile driver imports",
    "gen_bin_scripts": "write each shard's parameters, and a script that repeats its compile",
    "compile": "compile the kernels, one task for each shard",
    "op_config": "write each operator's list of binaries",
    "binary_info_config": "write each unit's index of binaries",
    "binary": "build everything (the default)",
}
