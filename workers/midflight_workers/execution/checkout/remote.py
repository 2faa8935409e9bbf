"""Talking to a Git server: its credential, its silences, and its errors in plain words."""

import asyncio
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from midflight_shared.rules.masking import Masker
from midflight_workers.errors import ProviderError
from midflight_workers.execution.process import Exit
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop

Progress = Callable[[str], None]

_KEPT_BYTES = 16 * 1024
_SHOWN_LINES = 6
STALLED = "repository_stalled"
_PROGRESS_LINE = re.compile(r"^(remote: )?(\w+ (objects|deltas):|Total \d|Delta compression)")
# The first that git's words match: the reason, and what to say of the repository.
_FAILURES = (
    (r"\[(remote )?rejected\]", "push_rejected", "rejected the push"),
    (
        r"Authentication failed|could not read (Username|Password)|Permission denied \("
        r"|returned error: 40[13]",
        "credential_refused",
        "refused the credential, or needs one",
    ),
    (r"couldn't find remote ref|not our ref|unadvertised object", "ref_not_found", "lacks the ref"),
    (r"", "repository_unreachable", "cannot be reached"),
)


@dataclass(frozen=True)
class Remote:
    """Without a `credential`, git uses whatever login the worker's own user has."""

    name: str
    url: str
    credential: str | None = field(repr=False)
    patience: float  # the longest silence, in seconds

    def __str__(self) -> str:
        return f"Repository {self.name} ({self.url})"

    async def run(
        self,
        site: Site,
        command: Sequence[str],
        refs: Sequence[str],
        progress: Progress = lambda _: None,
        env: Mapping[str, str] = {},
    ) -> str:
        """Run a git command in the mirror, whose site this is. Returns the end of what it said."""
        options, login = await off_loop(self._log_in, site)
        git = ["git", "--git-dir=.", "-c", "core.hooksPath=/dev/null", *options]
        argv = ["sh", "-c", 'exec "$@" 2>&1', "sh", *git, *command, "--", self.url, *refs]
        inherited = site.environment(("GIT_SSL_*", "GIT_SSH*"), ("SSH_AUTH_SOCK", "XDG_*_HOME"))
        fixed = {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        how, said = await self._follow(site, argv, {**inherited, **fixed, **login, **env}, progress)
        if how.status:
            raise self._failure(said)
        return said

    async def _follow(
        self, site: Site, argv: list[str], env: dict[str, str], progress: Progress
    ) -> tuple[Exit, str]:
        masker = Masker(self._secrets())
        heard: asyncio.Queue[bytes | Exit] = asyncio.Queue()
        said = b""
        process = await site.spawn(argv, env)
        try:
            process.listen(heard.put_nowait, heard.put_nowait)
            process.input.finish()
            while isinstance(news := await asyncio.wait_for(heard.get(), self.patience), bytes):
                said = (said + news)[-_KEPT_BYTES:]
                *whole_lines, _ = re.split(r"[\r\n]+", said[-500:].decode(errors="replace"))
                if whole_lines and _PROGRESS_LINE.match(whole_lines[-1]):
                    progress(masker.mask(whole_lines[-1].strip()))
        except TimeoutError:
            raise self.stalled() from None
        finally:
            await process.end(force=True)
        return news, masker.mask(said.decode(errors="replace"))

    def stalled(self) -> ProviderError:
        detail = f"{self} sent nothing for {self.patience:g} s (MIDFLIGHT_GIT_TIMEOUT_SECONDS)."
        return ProviderError(detail, STALLED)

    def _failure(self, said: str) -> ProviderError:
        reason, what = next(rest for words, *rest in _FAILURES if re.search(words, said))
        lines = [line.strip() for line in said.splitlines() if not _PROGRESS_LINE.match(line)]
        shown = [line for line in lines if line and not line.startswith("hint:")][-_SHOWN_LINES:]
        return ProviderError(f"{self} {what}. Git said: {' '.join(shown)[-2000:]}", reason)

    def _log_in(self, site: Site) -> tuple[list[str], dict[str, str]]:
        """Options and variables for git. The credential itself goes in a private file."""
        if self.credential is None:
            return [], {}
        file = site.scratch / "credential"
        if self.url.startswith(("http://", "https://")):
            user, password = self._user_and_password()
            site.files.write(file, f"username={user}\npassword={password}\n".encode())
            address = urlsplit(self.url)
            server = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
            # No other helper gets to store it, and no server that a redirect names gets it.
            helper = f"credential.{server}.helper=!cat {shlex.quote(str(file))} #"
            return ["-c", "credential.helper=", "-c", helper], {}
        site.files.write(file, self._text().encode() + b"\n")
        return [], {"GIT_SSH_COMMAND": _ssh(file, site.workspace / "known_hosts")}

    def _text(self) -> str:
        return (self.credential or "").removeprefix("\ufeff").replace("\r\n", "\n").strip()

    def _user_and_password(self) -> tuple[str, str]:
        if re.search(r"[\r\n\0]", text := self._text()):
            detail = f"{self} needs a token or user:password, and its secret has several lines."
            raise ProviderError(detail, "credential_refused")
        if user := urlsplit(self.url).username:
            return unquote(user), text.removeprefix(f"{unquote(user)}:")
        user, colon, password = text.partition(":")
        return (user, password) if colon else ("x-access-token", text)

    def _secrets(self) -> list[str]:
        return [self._text(), self._text().partition(":")[2]]


def _ssh(key: Path, known_hosts: Path) -> str:
    options = (
        *("BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=accept-new"),
        f'UserKnownHostsFile="{known_hosts}"',
    )
    return shlex.join(["ssh", "-i", str(key), *(f"-o{option}" for option in options)])
