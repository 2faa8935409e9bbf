"""A worker's one copy of a repository, whose objects all its checkouts borrow."""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from midflight_shared.settings import Settings
from midflight_workers.errors import ProviderError
from midflight_workers.execution.checkout.remote import STALLED, Progress, Remote
from midflight_workers.execution.site import Guard, Site
from midflight_workers.execution.threads import off_loop

COMMIT = re.compile(r"[0-9a-f]{40}")
_FETCH = ("fetch", "--progress", "--no-auto-gc", "--no-write-fetch-head", "--update-shallow")
_LOCK_POLL_SECONDS = 0.02
_LOCAL_SECONDS = 3600  # for a command that needs no server
_MOST_PACKS = 50
_MOST_REF_BYTES = 64 * 1024 * 1024
_CONFIG = """
[fetch]
unpackLimit = 1  # only a kept pack shows its progress
[gc]
pruneExpire = never  # a checkout may borrow what no branch has any longer
cruftPacks = true
"""


def mirrors_root(settings: Settings) -> Path:
    """Holds a folder for each repository, under its name."""
    return settings.data_dir / "mirrors"


def mirror_folder(settings: Settings, remote: Remote) -> Path:
    """One for each address, so that a name that is used again shows none of the old objects."""
    address = hashlib.sha256(remote.url.encode()).hexdigest()[:16]
    return mirrors_root(settings) / remote.name / address


@dataclass(frozen=True)
class Loan:
    """What a checkout copies from the mirror."""

    refs: dict[str, str]  # full name → object
    shallow: str  # the commits at which history ends, if the repository is itself a shallow clone


class Mirror:
    """Several workers may share a data folder, so a file lock guards each change."""

    def __init__(self, site: Site, remote: Remote) -> None:
        self._site = site
        self._folder = site.workspace
        self._remote = remote
        self._known_refs: dict[str, str] | None = None
        self.objects = self._folder / "objects"

    @classmethod
    @asynccontextmanager
    async def opened(
        cls, folder: Path, remote: Remote, scratch_root: Path, guard: Guard
    ) -> AsyncIterator[Self]:
        """Its commands get a site of their own, which no program can see."""

        def make_folders() -> Path:
            for level in (folder.parent.parent, folder.parent, folder):
                level.mkdir(exist_ok=True)
                level.chmod(0o711)  # programs that run as other users pass through to the objects
            return Path(tempfile.mkdtemp(prefix=f"{guard.tag}-", dir=scratch_root))

        site = Site(None, folder, await off_loop(make_folders), guard)
        try:
            yield cls(site, remote)
        finally:
            await site.close()

    async def fetch_ref(self, ref: str, progress: Progress) -> tuple[str, str]:
        """The commit that `ref` names on the server now, and the name that `HEAD` stands for."""
        await self._refresh(progress)
        if ref == "HEAD":
            ref = await self._default_ref()
        # A branch comes before a tag of the same name, as in `git clone --branch`.
        commit = (await self._refs()).get(f"refs/heads/{ref}") or await self._commit_named(ref)
        if not commit and (ref.startswith("refs/") or COMMIT.fullmatch(ref)):
            commit = await self._fetch_one(ref, progress)
        if not commit:
            await self._require_commits()
            detail = f"{self._remote} has no branch, tag or commit {ref!r}."
            raise ProviderError(detail, "ref_not_found")
        return commit, ref

    async def obtain(self, commit: str, progress: Progress) -> bool:
        """Whether the mirror now has it. The server is asked only if need be."""
        if await self._commit_named(commit):
            return True
        await self._refresh(progress)
        return bool(await self._commit_named(commit) or await self._fetch_one(commit, progress))

    async def loan(self) -> Loan:
        def shallow() -> str:
            with suppress(FileNotFoundError):
                return (self._folder / "shallow").read_text()
            return ""

        return Loan(await self._refs(), await off_loop(shallow))

    async def push(self, pack: BinaryIO, commit: str, branch: str) -> None:
        """The pack's objects stay apart from the mirror's, which other sessions can read."""
        objects = self._site.scratch / "objects"
        received = objects / "pack" / "pack-received.pack"

        def receive() -> None:
            received.parent.mkdir(parents=True)
            (objects / "info").mkdir()
            (objects / "info" / "alternates").write_text(f"{self.objects}\n")
            with received.open("wb") as copy:
                shutil.copyfileobj(pack, copy)

        await off_loop(receive)
        apart = {"GIT_OBJECT_DIRECTORY": str(objects)}
        await self._git("index-pack", "--strict", str(received), env=apart)
        command = ("push", "--progress", "--no-verify", "--no-follow-tags", "--no-signed")
        await self._remote.run(self._site, command, [f"{commit}:refs/heads/{branch}"], env=apart)

    async def _refresh(self, progress: Progress) -> None:
        """Sessions that start together share a fetch, if it began after each of them asked."""
        asked, last_fetch = time.time(), self._folder / "last-fetch"
        last_stall = self._folder / "last-stall"
        async with self._locked(progress):
            if await off_loop(_is_since, asked, last_fetch):
                return
            if await off_loop(_is_since, asked, last_stall):
                raise self._remote.stalled()  # or each that waited would take as long again
            began = time.time()
            if not await off_loop(last_fetch.exists):
                await self._git("init", "--quiet", "--bare", "--template=", "--shared=0644")
                await off_loop(self._configure)
            await off_loop(self._clear_debris)
            everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            try:
                await self._remote.run(self._site, (*_FETCH, "--prune"), everything, progress)
            except ProviderError as error:
                if error.reason == STALLED:
                    await off_loop(last_stall.write_text, str(time.time()))
                raise
            if len(await off_loop(lambda: list(self.objects.glob("pack/*.pack")))) > _MOST_PACKS:
                progress("Repacking the mirror")
                await self._git("gc", "--quiet")
            await off_loop(last_fetch.write_text, str(began))

    async def _fetch_one(self, ref: str, progress: Progress) -> str | None:
        """One that is on no branch, such as a pull request's."""
        async with self._locked(progress):
            try:
                await self._remote.run(self._site, _FETCH, [f"+{ref}:refs/asked"], progress)
            except ProviderError as error:
                if error.reason != "ref_not_found":
                    raise
                return None
            return await self._commit_named("refs/asked")

    async def _default_ref(self) -> str:
        said = await self._remote.run(self._site, ("ls-remote", "--symref"), ["HEAD"])
        if found := re.search(r"^(?:ref: refs/heads/)?(\S+)\tHEAD$", said, re.MULTILINE):
            return found[1]
        match await self._require_commits():
            case [only_branch]:
                return only_branch
        detail = f"{self._remote} has no default branch. Give a `ref`, or set its `default_ref`."
        raise ProviderError(detail, "ref_not_found")

    async def _require_commits(self) -> list[str]:
        """Returns the branches."""
        if not (refs := await self._refs()):
            detail = f"{self._remote} is empty. Push a first commit to it."
            raise ProviderError(detail, "repository_empty")
        return [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]

    async def _refs(self) -> dict[str, str]:
        """Read once, so only after any fetch."""
        if self._known_refs is None:
            fields = "--format=%(refname) %(objectname)"
            listed = await self._git("for-each-ref", fields, "refs/heads", "refs/tags")
            self._known_refs = dict(line.split(" ") for line in listed.split("\n") if line)
        return self._known_refs

    async def _commit_named(self, ref: str) -> str | None:
        name = f"{ref}^{{commit}}\n".encode()
        argv = ["git", "--git-dir=.", "cat-file", "--batch-check=%(objectname)"]
        done = await self._site.run(argv, seconds=_LOCAL_SECONDS, stdin=name)
        return said if COMMIT.fullmatch(said := done.output.decode().strip()) else None

    async def _git(self, *arguments: str, env: dict[str, str] | None = None) -> str:
        argv = ["git", "--git-dir=.", "-c", "core.hooksPath=/dev/null", *arguments]
        done = await self._site.run(
            argv, seconds=_LOCAL_SECONDS, env=env or {}, max_bytes=_MOST_REF_BYTES
        )
        if done.exit.status:
            detail = f"In the mirror of {self._remote.name}, git {arguments[0]} {done.exit}"
            raise ProviderError(detail, "repository_failed")
        return os.fsdecode(done.output)

    def _configure(self) -> None:
        config = self._folder / "config"
        if _CONFIG not in (text := config.read_text()):
            config.write_text(text + _CONFIG)

    def _clear_debris(self) -> None:
        """What a fetch that was killed has left."""
        for pattern in ("objects/pack/tmp_*", "objects/pack/*.keep", "*.lock", "refs/**/*.lock"):
            for path in self._folder.glob(pattern):
                path.unlink()

    @asynccontextmanager
    async def _locked(self, progress: Progress) -> AsyncIterator[None]:
        with await off_loop((self._folder / "in-use").open, "w") as file:
            while not await off_loop(_try_lock, file.fileno()):
                progress("Waiting for another session's fetch")
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            yield


def _is_since(moment: float, time_file: Path) -> bool:
    with suppress(FileNotFoundError, ValueError):
        return moment < float(time_file.read_text()) < time.time()
    return False


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
