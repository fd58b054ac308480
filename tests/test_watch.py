"""`watch` builds again on each save, and survives whatever is saved."""

import signal
import subprocess
import threading

from support.trees import wait_for

GAMMA = "ops/gamma/op_kernel/gamma.cpp"


def test_watch_follows_edits_failures_new_ops_and_bad_settings(tree):
    process, lines = tree.start("watch", "--summary", "summary.json", stderr=subprocess.STDOUT), []
    threading.Thread(target=lambda: [lines.append(line) for line in process.stdout], daemon=True).start()

    def after(change, awaited):
        start = len(lines)
        change()
        wait_for(lambda: awaited in "".join(lines[start:]) and lines[-1].startswith("Watching"))

    try:
        after(lambda: None, "Watching")
        after(lambda: tree.replace(GAMMA, "30", "31"), "compiled")
        assert len(tree.control.calls()) == 2
        tree.run("plan")  # the folder is not locked between builds
        after(lambda: tree.append(GAMMA, "#error oops\n"), f"{GAMMA}:6:2: error")
        assert (tree.objects("gamma"), set(tree.index())) == ([], {"Alpha", "Beta"})
        after(lambda: tree.replace(GAMMA, "#error oops\n", ""), "restored")
        after(lambda: tree.append("ops.toml", "nonsense\n"), "ops.toml:")
        after(lambda: tree.replace("ops.toml", "nonsense\n", ""), "up to date")
        after(lambda: tree.add_op("delta"), "8 shards")
        after(lambda: tree.append("ops/delta/op_kernel/delta.cpp", "int more;\n"), "compiled")
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143
    finally:
        process.kill()
    assert "Traceback" not in "".join(lines)
    tree.assert_clean()
