"""What the launcher does with a compile: run the compiler once for all runs whose inputs are the same.

It starts once for every compile, under `python -I -S`, so it imports only its neighbours and built-in modules.
"""

import os
import sys
import time

from . import precompiling, run_store
from .command import Command, read, run, write
from .run_store import Parts, Turn, key_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_CORE_TYPE_PROBE = "-D__GET_CODE_CHANNEL__"  # the one compile that does not hold its shard's name
_READS_A_FILE = (b".incbin", b".include")  # in assembly, and no depfile says so
_ROOT = b"\0"  # stands for the scratch root in what is compared and stored
_SHARD = b"\1"
_BUILD_STORE_BYTES = 2 << 30
_GRAIN_NS, _COARSE_GRAIN_NS = 20_000_000, 2_000_000_000


class NotSharedError(Exception):
    """The command has to be run as it was given."""


class FailedError(Exception):
    """The compiler has failed with this status, and has had its say."""


def main(staged: str, depfile: str, *argv: str) -> int:
    compile = Compile(Command(argv), staged, depfile)
    try:
        if compile.command.understood:
            compile.share()
            return 0
    except FailedError as error:
        return int(error.args[0])
    except NotSharedError, OSError:
        pass
    finally:
        compile.tidy()
    return run([*argv, "-MD", "-MF", depfile])


class Compile:
    def __init__(self, command: Command, staged: str, depfile: str) -> None:
        self.command = command
        self._staged = staged
        self._depfile = depfile
        self._root = os.environ["OPKILN_SCRATCH"]
        self._shard = os.fsencode(os.environ["OPKILN_SHARD"])
        self._shares = bool(os.environ.get("OPKILN_SHARE"))
        self._started_ns = time.time_ns()
        self._folder = f"{os.environ['TMPDIR']}/launcher-{os.getpid()}"
        self._store, self._limit = os.environ["OPKILN_STORE"], int(os.environ["OPKILN_STORE_BYTES"])
        if not (self._store and run_store.is_usable(self._store)):
            self._store, self._limit = f"{os.path.dirname(self._root)}/runs", _BUILD_STORE_BYTES
            run_store.is_usable(self._store)

    def share(self) -> None:
        if os.environ.get("OPKILN_PRECOMPILE"):
            self._from_rearranged_text()
        elif _CORE_TYPE_PROBE in self.command.words:
            self._by_text()
        else:
            self._by_files()

    def tidy(self) -> None:
        """A text and its headers take tens of megabytes, and a shard can have hundreds of keys."""
        for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
            os.unlink(f"{self._folder}/{name}")

    def _by_files(self) -> None:
        """The same command on the same files. No other shard can match, so preprocessing would not pay."""
        named = [*self.command.sources, *self.command.forced]
        paths = sorted({*self._given_files(), *filter(self._is_inside, map(os.path.abspath, named))})
        files = self._contents(paths)
        key = self._key("files", [self._portable(word) for word in self.command.words], files)

        def make() -> tuple[Parts, bool]:
            parts, portable = self._compile_as_given()
            read_inside = {os.path.abspath(path) for path in self._files_read() if self._is_inside(path)}
            return (*parts, self._portable(read(self._depfile))), portable and read_inside <= {*paths}

        image, log, depfile = self._once(key, make)
        write(self._depfile, depfile.replace(_ROOT, os.fsencode(self._root)))
        self._deliver(image, log)

    def _by_text(self) -> None:
        """The same files, of which different macros make the same text."""
        text, warnings = self._preprocess()
        # The driver names the headers that it writes after the shard. Only their line marks are excused for that.
        for path in filter(self._is_inside, self.command.forced):
            mark = b'"%b"' % self._portable(path)
            text = text.replace(mark, mark.replace(self._shard, _SHARD))
        # The text has no columns, and diagnostics quote the files themselves.
        files = [data for _, data in self._contents(list(filter(self._is_inside, self._files_read())))]
        key = self._key("text", [self._portable(flag) for flag in self.command.flags], text, warnings, files)

        def make() -> tuple[Parts, bool]:
            (image, log), portable = self._compile_as_given()
            return (image, log.replace(self._shard, _SHARD)), portable and self._shard not in image

        image, log = self._once(key, make)
        self._deliver(image, log.replace(_SHARD, self._shard))

    def _from_rearranged_text(self) -> None:
        """Compile the text itself, under a neutral name, with its toolkit headers precompiled."""
        text, warnings = self._preprocess()
        neutral = precompiling.neutral_name(self._shard, text)

        def rearranged(data: bytes) -> bytes:
            return data.replace(_ROOT + b"/", b"").replace(self._shard, neutral)

        forced = [rearranged(self._portable(path)) for path in self.command.forced]
        head, rest = precompiling.split(rearranged(text), forced)
        flags = [self._portable(flag) for flag in self.command.flags]
        head_key = self._key("headers", flags, head)
        if not rest:  # the compiler writes no line marks
            raise NotSharedError

        def precompile() -> tuple[Parts, bool]:
            # Not -fpch-instantiate-templates, which changes the order of an object's functions.
            words = ["-Xclang", "-emit-pch", "-Xclang", "-fmodules-embed-all-files"]
            return self._compile_text(head, "headers.cpp", words)[:1], True

        def make() -> tuple[Parts, bool]:
            options = []
            if head:
                write(headers := self._scratch("pch"), self._once(head_key, precompile, always=True)[0])
                options = ["-include-pch", headers, "-Xclang", "-fno-validate-pch"]
            # An object holds its source's name, but must not hold this launcher's folder.
            name = os.fsdecode(rearranged(os.fsencode(os.path.basename(self.command.sources[0]))))
            parts = self._compile_text(rest, name, options)
            if os.fsencode(os.path.basename(self._folder) + "/") in parts[0]:
                raise NotSharedError
            return parts, True

        image, log = (part.replace(neutral, self._shard) for part in self._once(self._key(head_key, rest), make))
        if neutral != self._shard and precompiling.has_filler(image):  # the compiler has cut the name in pieces
            raise NotSharedError
        self._deliver(image, warnings + log)

    def _once(self, key: str, make: Callable[[], tuple[Parts, bool]], *, always: bool = False) -> Parts:
        """What `make` gives, here or in another launcher. It also says whether that may be kept."""
        if not (self._shares or always):
            return make()[0]
        with Turn(self._store, key):
            if (found := run_store.get(self._store, key)) and self._still_stand(*found[:2]):
                return found[2:]
            parts, keep = make()
            # A text that is compiled as it stands is all in the key. Otherwise the toolkit's headers are not.
            outside = [] if os.environ.get("OPKILN_PRECOMPILE") else self._files_read()
            outside = [path for path in outside if not self._is_inside(path)]
            if keep and (stamps := self._stamps(outside)):
                run_store.put(self._store, key, (os.fsencode("\0".join(outside)), stamps, *parts), self._limit)
            return parts

    def _still_stand(self, paths: bytes, stamps: bytes) -> bool:
        return self._stamps(os.fsdecode(paths).split("\0") if paths else []) == stamps

    def _stamps(self, paths: list[str]) -> bytes:
        """Empty if a file is gone, or so new that its stamp could hide a change."""
        try:
            found = [os.stat(path) for path in paths]
        except OSError:
            return b""
        for status in found:
            grain = _GRAIN_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_GRAIN_NS
            if status.st_ctime_ns > self._started_ns - grain:
                return b""
        return key_of([(each.st_size, each.st_mtime_ns, each.st_ctime_ns, each.st_ino) for each in found]).encode()

    def _key(self, *parts: object) -> str:
        return key_of(os.environ["OPKILN_TOOLS"], os.environ.get("OPKILN_LISTINGS", ""), self.command.compiler, *parts)

    def _preprocess(self) -> tuple[bytes, bytes]:
        """This also writes the shard's depfile."""
        path, log = self._scratch("text"), self._scratch("log")
        if run([*self.command.words, "-E", "-o", path, "-MD", "-MF", self._depfile], log):
            raise NotSharedError
        text = self._portable(read(path))
        _refuse_hidden_reads(text)
        return text, self._portable(read(log))

    def _compile_as_given(self) -> tuple[tuple[bytes, bytes], bool]:
        """The object and the diagnostics, and whether the object is free of the scratch root."""
        output, log = self.command.output, self._scratch("log")
        if status := run([*self.command.words, "-o", output, "-MD", "-MF", self._depfile], log):
            sys.stderr.buffer.write(read(log))
            raise FailedError(status)
        image = read(output)
        return (image, self._portable(read(log))), os.fsencode(self._root) not in image

    def _compile_text(self, text: bytes, name: str, options: list[str]) -> Parts:
        """A failure is left to the command as it was given, whose verdict and diagnostics are the true ones."""
        source, output, log = self._scratch(name), self._scratch("object"), self._scratch("log")
        write(source, text)
        if run([self.command.compiler, *self.command.flags, *options, source, "-o", output], log):
            raise NotSharedError
        return read(output), self._portable(read(log))

    def _deliver(self, image: bytes, log: bytes) -> None:
        write(self.command.output, image)
        sys.stderr.buffer.write(log.replace(_ROOT, os.fsencode(self._root)))

    def _given_files(self) -> list[str]:
        """The scratch root holds no source that the shard cannot reach, so a new header shows here too."""
        own = self._staged.partition("/")[0]  # besides the staged sources, it holds the driver's own files
        paths = []
        for top in (self._root, f"{self._root}/{self._staged}"):
            for folder, folders, names in os.walk(top):
                folders[:] = [name for name in folders if (folder, name) != (self._root, own)]
                paths += [f"{folder}/{name}" for name in names]
        return paths

    def _contents(self, paths: list[str]) -> list[tuple[bytes, bytes]]:
        files = [(self._portable(path), self._portable(read(path))) for path in paths]
        for _, data in files:
            _refuse_hidden_reads(data)
        return files

    def _files_read(self) -> list[str]:
        words = os.fsdecode(read(self._depfile)).replace("\\\n", " ").replace("\\ ", "\0").split()
        if not words:
            raise NotSharedError
        return [word.replace("\0", " ").replace("\\#", "#").replace("$$", "$") for word in words[1:]]

    def _is_inside(self, path: str) -> bool:
        return not path.startswith("/") or path.startswith(f"{self._root}/")

    def _portable(self, text: str | bytes) -> bytes:
        return os.fsencode(text).replace(os.fsencode(self._root), _ROOT)

    def _scratch(self, name: str) -> str:
        os.makedirs(self._folder, exist_ok=True)
        return f"{self._folder}/{name}"


def _refuse_hidden_reads(text: bytes) -> None:
    if any(word + gap in text for word in _READS_A_FILE for gap in (b" ", b"\\", b"\t")):
        raise NotSharedError
