"""The figures behind the progress display: what is done and left, and how long that may take. Draws nothing."""

from collections import Counter
from collections.abc import Mapping

from ..engine.journal import Event


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.left: dict[str, float] = {}  # each shard's seconds when it last ran; 0 if it never has
        self._left_seconds = 0.0
        self._left_unknown = 0
        self._known_seconds = 0.0  # over every shard whose cost is known, finished or not
        self._known = 0
        self._foreseen = 0.0  # for the finished shards that had run before
        self._spent = 0.0  # on those, this time

    def add(self, name: str, past_seconds: float) -> None:
        self.left[name] = past_seconds
        self._left_seconds += past_seconds
        self._left_unknown += not past_seconds
        self._learn(past_seconds)

    def finish(self, event: Event) -> None:
        past_seconds = self.left.pop(event.name)
        self._left_seconds -= past_seconds
        self._left_unknown -= not past_seconds
        self.outcomes[event.outcome] += 1
        if event.work:
            self._learn(0 if past_seconds else event.work.seconds)
            self._foreseen += past_seconds or event.work.seconds
            self._spent += event.work.seconds * (event.outcome == "compiled")

    def _learn(self, seconds: float) -> None:
        self._known_seconds += seconds
        self._known += bool(seconds)

    def seconds_left(self, running: Mapping[str, float], jobs: int) -> float | None:
        """`running` gives each shard's seconds so far. None until some shard's cost is known."""
        if not self._known or not self.left:
            return None
        usual = self._known_seconds / self._known
        expected = {name: self.left[name] or usual for name in running if name in self.left}
        # One that is overdue is not about to end.
        under_way = [max(seconds - running[name], running[name] - seconds) for name, seconds in expected.items()]
        queued = self._left_seconds + self._left_unknown * usual - sum(expected.values())
        # One factor covers both a machine that is slower today and the share that the cache supplies.
        pace = (self._spent + usual * jobs) / (self._foreseen + usual * jobs)
        return max([(sum(under_way) + queued * pace) / min(jobs, len(self.left)), *under_way])
