"""`doit forget`: make tasks run again. Ours then find their results in the cache."""

from doit import cmd_forget

from ..pipeline import tidying
from .base import Forgiving


class Forget(Forgiving, cmd_forget.Forget):  # type: ignore[misc]
    name = "forget"

    def _execute(self, forget_sub: bool, forget_disable_default: bool, forget_all: bool) -> None:
        super()._execute(forget_sub, forget_disable_default, forget_all)
        if forget_all or not (self.sel_default_tasks and forget_disable_default):
            build = self.loader.build
            ours = ["binary"] if forget_all else list(filter(self.loader.is_ours, self.sel_tasks))
            steps = tidying.steps_under(build, ours)
            build.records.void({*steps, *map(tidying.group_of, steps)}, "it was forgotten")
