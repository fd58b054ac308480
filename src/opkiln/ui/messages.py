"""Warnings and errors, on standard error."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from doit.exceptions import InvalidDodoFile

from ..errors import KilnError
from .text import printable


class Warnings:
    """Says each thing once, however many shards have it to say."""

    def __init__(self) -> None:
        self.said: dict[str, None] = {}
        self._mutex = threading.Lock()

    def __call__(self, text: str) -> None:
        with self._mutex:
            if text not in self.said:
                self.said[text] = None
                print(printable(text if ": warning: " in text else f"warning: {text}"), file=sys.stderr, flush=True)


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """doit prints this kind of exception without a traceback, and exits with 3."""
    try:
        yield
    except KilnError as error:
        raise InvalidDodoFile(printable(str(error))) from None
    except BrokenPipeError:
        sys.stdout = None  # the reader has gone, as `head` does; there is nothing to flush at exit
        raise SystemExit(141) from None
    except OSError as error:
        raise InvalidDodoFile(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
