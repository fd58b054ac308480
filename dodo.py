"""Tasks of your own go here. opkiln adds its own through doit.cfg; `doit list` shows them all.

def task_sizes():
    return {"actions": ["du -sh build/binary"], "task_dep": ["binary"], "verbosity": 2}
"""
