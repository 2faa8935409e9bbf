"""`--repo`, which takes a registered repository's name, or a folder of the shell's."""

import os
import re
import subprocess
from itertools import count
from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli.options import completing
from midflight.cli.output import warn
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight import Client

Repo = Annotated[
    str | None,
    typer.Option(
        help="Work in a checkout of this repository: its name, or `.` for the shell's.",
        autocompletion=completing(lambda client, _: (r.name for r in client.repositories())),
    ),
]
Ref = Annotated[str | None, typer.Option(help="The branch, tag or commit to start from.")]


def is_folder(given: str) -> bool:
    """No name starts like this."""
    return given.startswith((".", "/", "~"))


def choose_repository(
    client: "Client", given: str | None, ref: str | None
) -> tuple[str | None, str | None]:
    """The name and the ref to create a session with."""
    if given is None and ref is not None:
        raise typer.BadParameter("--ref needs --repo.")
    if given is None or not is_folder(given):
        return given, ref
    folder = top_folder(given)
    commit = _git(folder, "rev-parse", "--quiet", "--verify", "HEAD")
    if not commit:
        raise MidflightError(f"{folder} has no commit yet. Make one first.")
    name = _register(client, folder) if client.is_local else _match_remote(client, folder)
    if ref is None and _git(folder, "--no-optional-locks", "status", "--porcelain"):
        warn({"--repo": "the session starts from the last commit, without uncommitted changes."})
    return name, ref or _git(folder, "branch", "--show-current") or commit


def top_folder(given: str) -> str:
    found = _git(os.path.expanduser(given), "rev-parse", "--show-toplevel")
    if not found:
        raise MidflightError(f"{given} is not in a Git repository.")
    return found


def _register(client: "Client", folder: str) -> str:
    """Under the folder's name, with a number if another repository has that."""
    urls = {known.name: known.url for known in client.repositories()}
    if name := next((name for name, url in urls.items() if url.rstrip("/") == folder), None):
        return name
    if client.me().role != "admin":
        return _match_remote(client, folder)
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", os.path.basename(folder)).strip("._-")[:90] or "repo"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return client.set_repository(next(name for name in names if name not in urls), folder).name


def _match_remote(client: "Client", folder: str) -> str:
    """The cluster cannot use the folder, but may know the repository that it was cloned from."""
    urls = (_git(folder, "remote", "get-url", name) for name in _git(folder, "remote").split())
    places = set(map(_place, urls))
    for known in client.repositories():
        if _place(known.url) in places:
            warn({"--repo": f"the session starts from what has been pushed to {known.url}."})
            return known.name
    raise MidflightError(
        f"No registered repository is a remote of {folder}. "
        "An admin can register one with `midflight repo add NAME URL`."
    )


def _place(url: str) -> str:
    """The same for a repository's HTTPS and SSH addresses."""
    bare = re.sub(r"^(\w+://)?([^/@]+@)?", "", url).replace(":", "/", 1)
    return bare.rstrip("/").removesuffix(".git").lower()


def _git(folder: str, *arguments: str) -> str:
    """What the command printed, which is nothing if it failed."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise MidflightError("Naming a repository by its folder needs `git` on PATH.") from None
    return os.fsdecode(done.stdout).removesuffix("\n")
