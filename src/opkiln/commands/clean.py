"""`doit clean`: remove what tasks made. Ours remove the files that they recorded, and nothing else in the folder."""

from doit import cmd_clean
from doit.task import Task

from ..pipeline import tidying
from .base import Forgiving


class Clean(Forgiving, cmd_clean.Clean):  # type: ignore[misc]
    name = "clean"

    def clean_tasks(self, tasks: list[Task], dryrun: bool, cleanforget: bool) -> None:
        build = self.loader.build
        ours = [task.name for task in tasks if self.loader.is_ours(task.name)]
        super().clean_tasks([task for task in tasks if not self.loader.is_ours(task.name)], dryrun, cleanforget)
        steps = tidying.steps_under(build, ours)
        files = {path for name in steps for path in build.outputs.of(name)}
        if dryrun:
            self.outstream.writelines(f"would remove {path}\n" for path in sorted(files))
        elif ours:
            tidying.clean(build, steps)
            self.outstream.write(f"Removed {len(files)} file{'s' * (len(files) != 1)}.\n")
