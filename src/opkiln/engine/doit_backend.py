"""doit's state for users' own tasks, kept in the build's database as each one ends."""

import json
from typing import Any

from .database import OPEN


class Backend:
    desc = "opkiln's database"

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name = name
        self._codec = codec
        self._database = OPEN[name]
        self._tasks = {task: json.loads(data) for task, data in self._database.rows("SELECT * FROM user_tasks")}
        self._stored = set(self._tasks)

    def get(self, task: str, key: str) -> Any:
        return self._tasks.get(task, {}).get(key)

    def set(self, task: str, key: str, value: object) -> None:
        data = self._tasks.setdefault(task, {})
        data[key] = value
        # These are the last keys that doit sets. Our own steps set nothing else, and keep records of their own.
        if key in ("deps:", "ignore:") and (
            task in self._stored or any(data[key] for key in data if key != "checker:")
        ):
            self._database.write("INSERT OR REPLACE INTO user_tasks VALUES (?, ?)", task, self._codec.encode(data))
            self._stored.add(task)

    def in_(self, task: str) -> bool:
        return task in self._tasks

    def remove(self, task: str) -> None:
        self._tasks.pop(task, None)
        if task in self._stored:
            self._database.write("DELETE FROM user_tasks WHERE name = ?", task)

    def remove_all(self) -> None:
        for task in list(self._tasks):
            self.remove(task)

    def dump(self) -> None:
        """Everything has been written already."""
