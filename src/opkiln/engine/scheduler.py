"""Decides which steps are stale, and why, and performs one when asked. doit decides when."""

import threading
import time
from collections.abc import Collection, Iterable, Sequence

import msgspec

from ..errors import KilnError
from .database import names_under
from .journal import Event, Journal
from .outputs import Outputs
from .records import Record, Records
from .steps import Cancelled, Made, Step, ToolError

_UNKNOWN_SECONDS = 1e6


class Cost(msgspec.Struct, frozen=True):
    seconds: float = 0.0
    memory: int = 0


class Scheduler:
    def __init__(self, records: Records, outputs: Outputs, journal: Journal, *, always: bool = False) -> None:
        self.records = records
        self.outputs = outputs
        self.journal = journal
        self.steps: dict[str, Step] = {}
        self.asked: set[str] = set()  # the steps that the command line leads to
        self.pending: dict[str, Step] = {}
        self.priorities: dict[str, float] = {}
        self._always = always
        self._verdicts: dict[str, str] = {}
        self._members: dict[str, Sequence[Step]] = {}
        self._active = 0
        self._stopped = False
        self._idle = threading.Condition()

    def declare(self, steps: Iterable[Step], kinds: Iterable[str]) -> None:
        """Each prefix of a selected step's name becomes a step too: `compile`, and `compile:ascend950`."""
        children: dict[str, list[str]] = {kind: [] for kind in kinds}
        for step in steps:
            self.steps[step.name] = step
            name = step.name
            while step.selected and (parent := name.rpartition(":")[0]):
                siblings = children.setdefault(parent, [])
                siblings.append(name)
                if len(siblings) > 1:
                    break
                name = parent
        for parent, names in children.items():
            self.steps.setdefault(parent, Step(parent, needs=names))

    def closure(self, names: Iterable[str]) -> set[str]:
        found = set(frontier := list(names))
        while frontier:
            step = self.steps[frontier.pop()]
            fresh = {*step.needs, *step.after} - found
            found |= fresh
            frontier += fresh
        return found

    def why(self, name: str) -> str:
        """Why a step has to run. Empty if it does not."""
        step = self.steps[name]
        for need in step.needs:
            if self.why(need):
                return f"it waits for {need}"
        if step.run is None:
            return ""
        if (verdict := self._verdicts.get(name)) is None:
            try:
                verdict = self.records.why_stale(name, step.inputs())
            except KilnError as error:  # running it reports that properly
                verdict = str(error)
            if self._always and name in self.asked:
                verdict = "every step was asked to run"
            verdict = self._verdicts.setdefault(name, verdict)
        return verdict

    def is_settled(self, name: str) -> bool:
        """Whether this run has found the step up to date, or made it so."""
        return self._verdicts.get(name) == ""

    def settled(self) -> list[str]:
        """Without the members of groups, for which the groups speak."""
        return [name for name, verdict in self._verdicts.items() if not verdict and not self.group_of(name)]

    def current(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the steps that are up to date, with the digest of each one's value."""
        return {name: self.records.result(name) for name in names if not self.why(name)}

    def members(self, group: str) -> Sequence[Step]:
        if group not in self._members:
            make = self.steps[group].members
            self._members[group] = members = make() if make else ()
            self.steps.update((member.name, member) for member in members)
            if group in self.asked:
                self.asked.update(member.name for member in members if member.selected)
        return self._members[group]

    def asked_groups(self) -> list[str]:
        return [name for name in self.asked if self.steps[name].members]

    def opened(self, group: str) -> Sequence[Step] | None:
        """Its members, if this run has had to look at them."""
        return self._members.get(group)

    def group_of(self, name: str) -> str:
        parent = self.steps.get(name.rpartition(":")[0])
        return parent.name if parent and parent.members else ""

    def open(self, group: str) -> list[str]:
        """Remove the members that a group no longer has, and give those that have to run."""
        names = [member.name for member in self.members(group)]
        for gone in set(self.present(under=group)) - set(names):
            self.discard(gone)
        if stale := [name for name in names if self.why(name)]:
            # After a kill and a revert, the old record would hold again, and hide the members that it never had.
            self.records.void([group], "its last run was cut short")
        afterwards = self.priorities[group] - self.expected_seconds(group)
        for name in stale:
            self.priorities[name] = self.expected_seconds(name) + afterwards
            self.journal.waits[name] = self.journal.waits[group]
        self.journal.waits[group] = [*self.journal.waits[group], *stale]
        return stale

    def present(self, under: str = "") -> list[str]:
        """The steps that have left a record or a file, declared or not."""
        return list(dict.fromkeys(self.records.names(under) + self.outputs.owners(under)))

    def past_cost(self, name: str) -> Cost:
        """What the step's tool took last time."""
        return Cost(*self.records.database.row("SELECT seconds, memory FROM costs WHERE name = ?", name) or ())

    def expected_seconds(self, name: str) -> float:
        """A group takes as long as its longest member. One that has never run goes first, so that it is soon known."""
        step = self.steps[name]
        if step.members:
            query = "SELECT max(seconds) FROM costs WHERE name >= ? AND name < ?"
            return float(self.records.database.row(query, *names_under(name))[0] or _UNKNOWN_SECONDS)
        return (self.past_cost(name).seconds or step.guess()) if step.guess else 0.0

    def void(self, names: Collection[str], reason: str) -> None:
        """Make steps run again, whatever this run has found of them so far."""
        self.records.void(names, reason)
        for name in names:
            self._verdicts.pop(name, None)

    def discard(self, name: str) -> None:
        """Remove a step's record and its files."""
        self.records.remove(name)
        self.outputs.replace(name, {})
        self._verdicts[name] = "it has not been built here"

    def perform(self, name: str) -> Event:
        step, started = self.steps[name], time.time()
        reason = self._verdicts.get(name, "")
        event = Event(name, "cancelled", reason, started, started, step.counted)
        with self._idle:
            if self._stopped:
                return event
            self._active += 1
        try:
            made = self._make(step, reason)
            outcome = "ran" if not made.work else "compiled" if made.work.source == "tool" else "restored"
            event = msgspec.structs.replace(event, outcome=outcome, work=made.work, warnings=tuple(made.warnings))
        except Cancelled:
            pass
        except (KilnError, OSError, UnicodeError) as error:
            event = self._failed(event, error)
        finally:
            self.journal.events[name] = event = msgspec.structs.replace(event, ended=time.time())
            with self._idle:
                self._active -= 1
                self._idle.notify_all()
        return event

    def stop(self, wait_seconds: float) -> None:
        """Start no more steps, and let those under way put their results away."""
        with self._idle:
            self._stopped = True
            self._idle.wait_for(lambda: not self._active, wait_seconds)

    def redo(self, name: str) -> Sequence[str]:
        """Bring a quick step up to date now, with whatever is current of its needs. Gives its warnings."""
        step = self.steps[name]
        if reason := self.records.why_stale(name, step.inputs()):
            return self._make(step, reason).warnings
        self._verdicts[name] = ""
        return ()

    def _make(self, step: Step, reason: str) -> Made:
        assert step.run
        inputs = step.inputs()
        made = step.run()
        outputs = self.outputs.replace(step.name, made.files)
        record = Record(facts=made.facts, outputs=outputs, reason=reason, entry=made.work.entry if made.work else ())
        with self.records.database.transaction() as database:
            self.records.save(step.name, inputs, record, msgspec.msgpack.encode(made.value), made.shared_facts)
            if made.work:
                cost = step.name, made.work.seconds, made.work.memory
                database.write("INSERT OR REPLACE INTO costs VALUES (?, ?, ?)", *cost)
        self._verdicts[step.name] = ""
        return made

    def _failed(self, event: Event, error: Exception) -> Event:
        event = msgspec.structs.replace(event, outcome="failed", error=str(error))
        log: dict[str, bytes] = {}
        if isinstance(error, ToolError):
            event = msgspec.structs.replace(event, diagnostic=error.diagnostic, log_file=error.log_file)
            log = {error.log_file: error.log.encode()} if error.log_file else {}
        self._verdicts[event.name] = "it failed"
        try:
            self.records.remove(event.name)
            self.outputs.replace(event.name, log)
        except KilnError:  # as on a full disk; the first error is the one to report
            return msgspec.structs.replace(event, log_file="")
        return event
