"""Find programs and take the measure of their files, keeping the facts that the answer rests on."""

import os
from collections.abc import Iterable

from ..engine import digest
from ..engine.files import ABSENT, Observer


def which(name: str, folders: Iterable[str], seen: Observer) -> str | None:
    paths = [name] if "/" in name else [os.path.join(folder, name) for folder in folders]
    return next((os.path.abspath(path) for path in paths if seen.is_file(path) and os.access(path, os.X_OK)), None)


def search_path(environment: dict[str, str]) -> list[str]:
    return [os.path.abspath(folder) for folder in environment.get("PATH", os.defpath).split(os.pathsep)]


def identity(paths: Iterable[str | None], seen: Observer) -> str:
    """Of these files by content, wherever they are."""
    return digest.of_value([seen.fact(path) if path else ABSENT for path in paths])


def files_below(folder: str, seen: Observer) -> list[str]:
    """Without Python's bytecode, which comes and goes as a tool is used."""
    return [f"{folder}/{name}" for name in seen.walk(folder, skip="__pycache__")]


def measured_files(seen: Observer) -> tuple[str, ...]:
    return tuple(path for path, fact in seen.facts.items() if len(fact) == digest.LENGTH)
