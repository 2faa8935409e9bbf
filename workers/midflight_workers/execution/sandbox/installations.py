"""The files that a command needs in order to run, as far as its place on disk tells."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_PREFIX_PARTS = ("bin", "lib", "lib64", "include")


class Installations:
    """An `untrusted` file leads to no other, since a program could have written it."""

    def __init__(
        self, search_path: str | None, untrusted: Callable[[Path], bool] = lambda _: False
    ) -> None:
        self._search_path = search_path
        self._untrusted = untrusted
        self._seen: set[Path] = set()

    def of_command(self, command: Sequence[str]) -> Iterator[Path]:
        """Its program, and the files that its arguments name, such as a script."""
        program, *arguments = command
        for word in (shutil.which(program, path=self._search_path), *arguments):
            if word and os.path.isabs(word) and os.path.isfile(word):
                yield from self._of_file(Path(os.path.normpath(word)))

    def _of_file(self, file: Path) -> Iterator[Path]:
        if file in self._seen or not file.exists():
            return
        self._seen.add(file)
        if self._untrusted(file):
            yield file
            return
        yield from _package_of(file)
        if file.is_symlink():
            yield from self._of_file(Path(os.path.normpath(file.parent / file.readlink())))
        elif interpreter := _interpreter_of(file):
            yield from self.of_command([interpreter])


def _package_of(file: Path) -> Iterator[Path]:
    prefix = file.parent.parent
    for folder in reversed(file.parents):
        if folder.name == "node_modules":
            yield folder
            return
        if folder.parent.name in ("site-packages", "dist-packages"):
            yield folder
            return
    if (prefix / "pyvenv.cfg").is_file():
        yield prefix / "pyvenv.cfg"
        yield from _editable_installs(prefix)
    elif not (file.parent.name == "bin" and file.name.startswith(("python", "node"))):
        yield file
        return
    # Not the whole prefix, which may be `~/.local`.
    yield from (prefix / part for part in _PREFIX_PARTS if (prefix / part).exists())


def _editable_installs(prefix: Path) -> Iterator[Path]:
    for listing in prefix.glob("lib/python*/site-packages/*.pth"):
        lines = listing.read_text(errors="replace").splitlines()
        yield from (Path(line) for line in lines if os.path.isabs(line) and os.path.isdir(line))


def _interpreter_of(script: Path) -> str | None:
    with suppress(OSError), script.open("rb") as file:
        if file.read(2) == b"#!":
            words = os.fsdecode(file.readline(1000)).split()
            named = (word for word in words if Path(word).name != "env" and word[0] != "-")
            return next(named, None)
    return None
