"""`doit binary`: doit's run command, with job slots, priorities, signals and a summary."""

import contextlib
import json
import os
import sys
from typing import Any

from doit import cmd_run
from doit.control import TaskControl
from doit.task import Stream

from ..errors import KilnError
from ..pipeline import running
from ..project.request import option
from ..ui import summary
from ..ui.lines import LineReporter
from .arguments import options_first
from .base import Forgiving, Options
lazy from ..pipeline.inspection import results
lazy from ..ui import junit, output
lazy from ..ui.progress import ProgressReporter

MAX_JOBS = 4096


class Run(Forgiving, cmd_run.Run):  # type: ignore[misc]
    name = "run"
    doc_purpose = "build: run tasks, `binary` by default"
    cmd_options = (
        *cmd_run.Run.cmd_options,
        option("jobs", "the same as -n", value="N", short="j") | {"type": int, "default": 0},
        option("summary", "write the run's figures there, as JSON", value="FILE"),
        option("junit", "write each shard's result there, as JUnit XML", value="FILE"),
        option("since", "only the operators that the changes since this git revision can affect", value="REV"),
        option("changed", "the same, for the paths that this file lists, one to a line", value="FILE"),
        option("cluster", "compile on the workers of this Dask scheduler", value="ADDRESS"),
        option("verify", "afterwards, compile every shard again with no cache and no sharing, and compare"),
        option("verify-sample", "the same, for this many shards", value="N") | {"type": int, "default": 0},
    )

    def reorder(self, arguments: list[str]) -> list[str]:
        try:
            return options_first(self.cmdparser, arguments)
        except KilnError:
            if len(arguments) < 2:
                raise
            # The option may be a parameter of one of the user's own tasks.
            theirs = [word for word in arguments if word[0].isalpha() and not self.loader.is_ours(word)]
            return options_first(self.cmdparser, arguments, theirs)

    def execute(self, options: Options, names: list[str]) -> int:
        self._options = options
        self._summary, self._junit = (options[name] and os.path.abspath(options[name]) for name in ("summary", "junit"))
        if not 0 <= (jobs := options["num_process"] or options["jobs"]) <= MAX_JOBS:
            raise KilnError(f"-n: {jobs} is not a number of jobs", remedy=f"Give one from 1 to {MAX_JOBS}.")
        self.loader.jobs = jobs
        if options["verify"] or options["verify_sample"]:
            names = [*(names or ["binary"]), "verify"]
        with running.stopping_on_signals():
            return int(super().execute(options, names))

    def _execute(self) -> int:
        run, options, status = self.loader.run, self._options, 3
        control = TaskControl(self.task_list, auto_delayed_regex=options["auto_delayed_regex"])
        control.process(self.sel_tasks)
        for name in control.selected_tasks if options["single"] else ():
            if not self.loader.is_ours(name) and not control.tasks[name].has_subtask:
                control.tasks[name].task_dep = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(sys.stdout))  # users' overlapping actions leave it swapped
            stack.enter_context(contextlib.redirect_stderr(sys.stderr))
            out = options["outfile"]
            out = stack.enter_context(open(out, "w", encoding="utf-8")) if isinstance(out, str) else sys.stdout
            reporter = self._reporter(out, stack)
            try:
                status = running.execute(
                    run.build,
                    control,
                    reporter,
                    keep_going=options["continue"],
                    stream=Stream(options["verbosity"], options["force_verbosity"]),
                    dependency=self.dep_manager,
                )
            except running.Interrupted as interrupt:
                status = int(str(interrupt.code))
            finally:
                run.finish(succeeded=not status)
            # doit counts the tasks that wait for a failed one as errors, so --continue would change the status.
            status = 1 if status == 2 and run.build.journal.has_failures() else status
            figures = summary.figures(run.build.journal, status)
            if isinstance(reporter, LineReporter) and run.build.request.tasks:
                with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
                    print(summary.line(figures), file=out, flush=True)
                    if not status and "package" in run.build.request.tasks:
                        out.writelines(f"Package: {path}\n" for path in run.build.outputs.of("package"))
        if self._summary:
            output.save(self._summary, f"{json.dumps(figures, indent=2)}\n".encode())
        if self._junit:
            output.save(self._junit, self._as_junit())
        self.loader.close(interrupted=status > 128)
        return status

    def _as_junit(self) -> bytes:
        build = self.loader.run.build
        scheduler = build.scheduler
        if build.request.tasks and not scheduler.steps:  # the run was sealed, so it declared nothing
            self.loader.declare(build.request.tasks)
            scheduler.asked |= scheduler.closure(scheduler.group_of(name) or name for name in build.request.tasks)
        return junit.render(build.journal, results.outcomes(build))

    def _reporter(self, out: Any, stack: contextlib.ExitStack) -> Any:
        chosen, settings = self._options["reporter"], {"failure_verbosity": self._options["failure_verbosity"]}
        build = self.loader.run.build
        if chosen != "console":
            return (self.reporters[chosen] if isinstance(chosen, str) else chosen)(out, settings)
        # Under make, other jobs write to the same terminal.
        has_terminal = out.isatty() and os.environ.get("TERM", "dumb") != "dumb" and "MAKELEVEL" not in os.environ
        if has_terminal and build.scheduler.pending:
            return stack.enter_context(contextlib.closing(ProgressReporter(out, settings, build)))
        return LineReporter(out, settings, build.warn)
