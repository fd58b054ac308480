"""A command line of bisheng: its parts, and running it. Part of the wrapper, so it imports next to nothing."""

import os

_PREPROCESSING = ("-D", "-U", "-I", "-include", "-isystem", "-iquote", "-idirafter", "-imacros")
_WITH_VALUE = (*_PREPROCESSING, "-o", "-x", "-mllvm")
# Flags that read no further file, write none, and put neither the source's layout nor the command into an object.
_UNDERSTOOD = (
    *("-O", "-std=", "-W", "--cce-", "-fcce-", "-mllvm ", "-fno-", "-ffile-prefix-map=", "-ffp-", "-ffast-math"),
    *("-fPIC", "-fPIE", "-fpermissive", "-funroll-loops", "-ftemplate-depth", "-fconstexpr-", "-ferror-limit="),
)
_NOT_UNDERSTOOD = ("-Wa,", "-Wp,")
_SUSPECT_WORDS = ("sanitiz", "debug", "dump", "save", "print-", "profil", "coverage", "/")
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ; the module that names them is slow to import


class Command:
    def __init__(self, argv: tuple[str, ...]) -> None:
        self.compiler = argv[0]
        self.output = ""
        self.words = [self.compiler]  # all but the output
        self.flags: list[str] = []  # those that still matter once the text is preprocessed
        self.sources: list[str] = []
        self.forced: list[str] = []  # by -include
        self.understood = True
        rest = iter(argv[1:])
        for word in rest:
            option = [word, next(rest, "")] if word in _WITH_VALUE else [word]
            if word == "-o":
                self.output = option[1]
                continue
            self.words += option
            if not word.startswith(("-", "@")):
                self.sources.append(word)
            elif not word.startswith(_PREPROCESSING) or word.startswith("-include-"):
                self.flags += option
                self.understood &= _is_understood(" ".join(option))
            elif word.startswith("-include"):
                self.forced.append("".join(option).removeprefix("-include"))
        self.understood &= len(self.sources) == 1 and bool(self.output) and "-c" in self.flags


def _is_understood(flag: str) -> bool:
    if flag.startswith(("--cce-", "-fcce-", "-mllvm ")) and any(word in flag for word in _SUSPECT_WORDS):
        return False
    return flag in ("-c", "-w", "-x cce", "-xcce") or (
        flag.startswith(_UNDERSTOOD) and not flag.startswith(_NOT_UNDERSTOOD)
    )


def run(argv: list[str], log: str = "") -> int:
    """Gives the status as a shell does, since that is how make comes to report a kill. Both streams go to `log`."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 1, log, flags, 0o600), (os.POSIX_SPAWN_DUP2, 1, 2)]
    child = os.posix_spawnp(
        argv[0], argv, os.environ, file_actions=streams if log else (), setsigdef=_IGNORED_BY_PYTHON
    )
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
