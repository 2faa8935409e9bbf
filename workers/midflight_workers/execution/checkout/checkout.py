"""One session's checkout. Its git commands are in `checkout.sh`, and only data comes out."""

import os
import secrets
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from midflight.types.repositories import Diff
from midflight_shared.settings import MIB, Settings
from midflight_workers.errors import ProviderError
from midflight_workers.execution.checkout.diffs import (
    is_text,
    join_patch,
    read_listing,
    split_patch,
)
from midflight_workers.execution.checkout.mirror import COMMIT, Loan, Mirror
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop

MOST_PATCH_BYTES = 4 * MIB
MOST_LISTED_FILES = 10_000
_MOST_LISTING_BYTES = 64 * MIB
_MOST_PUBLISHED_BYTES = 2048 * MIB

_SCRIPT = Path(__file__).with_name("checkout.sh").read_text()
_GIT_CONFIG = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "core.quotePath": "true",
    "advice.addEmbeddedRepo": "false",
    "checkout.workers": "0",  # one for each core
    "commit.gpgSign": "false",
    "gc.auto": "0",
}
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_CONFIG_COUNT": str(len(_GIT_CONFIG)),
    **{f"GIT_CONFIG_KEY_{index}": key for index, key in enumerate(_GIT_CONFIG)},
    **{f"GIT_CONFIG_VALUE_{index}": value for index, value in enumerate(_GIT_CONFIG.values())},
}


class CheckoutFailed(ProviderError):
    def __init__(self, detail: str) -> None:
        super().__init__(detail, "checkout_failed")


@dataclass(frozen=True)
class Changes:
    diff: Diff
    files: int  # these count what `diff` leaves out too
    added: int
    removed: int


@dataclass(frozen=True)
class Snapshot:
    commit: str
    pack: Path  # for `site.files` to open
    changes: Changes


class Checkout:
    """Calls that take `out` leave their files in that folder, which `exchange` gives."""

    def __init__(self, site: Site, settings: Settings, base: str, branch: str) -> None:
        self._site = site
        self._settings = settings
        self._base = base
        self._branch = branch

    @asynccontextmanager
    async def exchange(self) -> AsyncIterator[Path]:
        out = self._site.scratch / f"git-{secrets.token_hex(8)}"
        await off_loop(self._site.files.make_folder, out)
        try:
            yield out
        finally:
            await off_loop(shutil.rmtree, out, True)

    async def create(self, out: Path, mirror: Mirror, user: str, snapshot: str | None) -> list[str]:
        """Fill the empty workspace. `out` holds the `*.pack` that lead to `snapshot`, in order.

        Returns what is left out: `submodules`, `lfs`.
        """
        await off_loop(self._site.show, mirror.objects)
        await off_loop(self._lay_out, out, await mirror.loan(), "refs/tags/")
        email = user if "@" in user else f"{user}@midflight.invalid"
        inputs = {"objects": str(mirror.objects), "user": user, "email": email}
        said = await self._run(out, "create", previous=snapshot, slow=True, inputs=inputs)
        return said.split()

    async def borrow_from(self, mirror: Mirror) -> None:
        """On a shared volume, it may have been made from another worker's."""
        await off_loop(self._site.show, mirror.objects)
        alternates = self._site.workspace / ".git/objects/info/alternates"
        with suppress(OSError):
            if await off_loop(self._read, alternates, MIB) == os.fsencode(f"{mirror.objects}\n"):
                return
        async with self.exchange() as out:
            await off_loop(self._lay_out, out, await mirror.loan())
            await self._run(out, "borrow", inputs={"objects": str(mirror.objects)})

    async def set_up(self, command: str, env: Mapping[str, str]) -> None:
        seconds = self._settings.setup_timeout_seconds
        argv = ["sh", "-c", 'exec sh -c "$1" >&2', "sh", command]
        try:
            how = (await self._site.run(argv, seconds=seconds, env=env)).exit
        except TimeoutError:
            late = f"did not end within {seconds:g} s (MIDFLIGHT_SETUP_TIMEOUT_SECONDS)."
            raise ProviderError(f"The repository's setup {late}", "setup_failed") from None
        if how.status:
            raise ProviderError(f"The repository's setup {how}", "setup_failed")

    async def undo_setup(self, out: Path, snapshot: str) -> None:
        await self._run(out, "undo_setup", previous=snapshot, slow=True)

    async def snapshot(
        self, out: Path, previous: str | None, since: str | None
    ) -> tuple[Snapshot | None, list[str]]:
        """None if all is as in `previous`; and why some files are left out.

        Its `changes` are those after the snapshot `since`. None stands for the base.
        """
        most = self._settings.max_checkpoint_bytes
        inputs = {"most_pack": str(most + 1), "since": since or self._base}
        commit = await self._run(out, "snapshot", previous=previous, inputs=inputs)
        said = (await off_loop(self._read, out / "complaints", MIB)).decode(errors="replace")
        unread = [line.removeprefix("error: ") for line in said.splitlines() if "error: " in line]
        if not commit:
            return None, unread
        await off_loop(self._check_pack, out, commit, most, " (MIDFLIGHT_MAX_CHECKPOINT_BYTES)")
        changes = await self._read_changes(out, inputs["since"], commit)
        return Snapshot(commit, out / "pack", changes), unread

    async def changes_since_base(self, out: Path, snapshot: str) -> Changes:
        await self._run(out, "compare", self._base, snapshot)
        return await self._read_changes(out, self._base, snapshot)

    async def commit(self, out: Path, message: str) -> tuple[str, Path]:
        """Commit what is uncommitted. Returns HEAD, and a pack of all that it adds to the base."""
        inputs = {"most_pack": str(_MOST_PUBLISHED_BYTES + 1)}
        commit = await self._run(out, "commit", stdin=message.encode(), inputs=inputs, slow=True)
        await off_loop(self._check_pack, out, commit, _MOST_PUBLISHED_BYTES)
        return commit, out / "pack"

    async def _read_changes(self, out: Path, old: str, new: str) -> Changes:
        try:
            listed = await off_loop(self._read, out / "files", _MOST_LISTING_BYTES)
            files = await off_loop(read_listing, listed)
        except ValueError as error:
            raise CheckoutFailed(f"The changes could not be listed: {error}") from None
        parts, cut = await off_loop(self._read_patch, out / "patch")
        binary_parts: list[bytes] = []
        if not all(map(is_text, parts)):
            await self._run(out, "compare_as_binary", old, new)
            binary_parts, _ = await off_loop(self._read_patch, out / "binary-patch")
        patch, whole = join_patch(parts, binary_parts)
        truncated = cut or not whole or len(files) > MOST_LISTED_FILES
        return Changes(
            Diff(
                base=self._base, files=files[:MOST_LISTED_FILES], patch=patch, truncated=truncated
            ),
            files=len(files),
            added=sum(file.added for file in files),
            removed=sum(file.removed for file in files),
        )

    async def _run(
        self,
        out: Path,
        *step: str,
        previous: str | None = None,
        inputs: Mapping[str, str] = {},
        stdin: bytes = b"",
        slow: bool = False,
    ) -> str:
        env = {
            **_ENVIRONMENT,
            **inputs,
            "out": str(out),
            "base": self._base,
            "branch": self._branch,
            "previous": previous or self._base,
            "most_patch": str(MOST_PATCH_BYTES + 1),
        }
        setting = "setup_timeout_seconds" if slow else "git_timeout_seconds"
        seconds = getattr(self._settings, setting)
        try:
            argv = ["sh", "-c", _SCRIPT, "sh", *step]
            done = await self._site.run(argv, seconds=seconds, env=env, stdin=stdin)
        except TimeoutError:
            limit = f"{seconds:g} s (MIDFLIGHT_{setting.upper()})"
            raise CheckoutFailed(f"In the checkout, git did not end within {limit}.") from None
        if done.exit.status:
            raise CheckoutFailed(f"In the checkout, git {done.exit}")
        return done.output.decode(errors="replace").strip()

    def _lay_out(self, out: Path, loan: Loan, *more_refs: str) -> None:
        """The server's branches appear as `origin/*`, though the checkout has no such remote."""
        lines = (
            f"{commit} {name.replace('refs/heads/', 'refs/remotes/origin/', 1)}\n"
            for name, commit in loan.refs.items()
            if name.startswith(("refs/heads/", *more_refs))
        )
        self._site.files.write(out / "refs", os.fsencode("".join(lines)))
        self._site.files.write(out / "shallow", loan.shallow.encode())

    def _check_pack(self, out: Path, commit: str, most: int, setting: str = "") -> None:
        if self._site.files.stat(out / "pack").st_size > most:
            raise CheckoutFailed(f"The changes take more than {most:,} bytes{setting}.")
        if not (COMMIT.fullmatch(commit) and self._site.files.is_file(out / "packed")):
            raise CheckoutFailed("In the checkout, git could not pack the changes.")

    def _read_patch(self, path: Path) -> tuple[list[bytes], bool]:
        patch = self._read(path, MOST_PATCH_BYTES + 1)
        cut = len(patch) > MOST_PATCH_BYTES
        return split_patch(patch, cut=cut), cut

    def _read(self, path: Path, most: int) -> bytes:
        with self._site.files.open(path) as file:
            return file.read(most)
