"""Files that are put in the workspace, and named to the agent with the next prompt."""

from pathlib import Path

from midflight import AsyncSessionClient
from midflight.cli.files import read_local
from midflight.errors import ApiError, MidflightError


class Attachments:
    """The files are read at once, so that a mistyped name is found before a session is made."""

    def __init__(self) -> None:
        self._unsent: dict[str, bytes] = {}
        self._unmentioned: list[str] = []

    def add(self, file: str) -> None:
        name, content = Path(file).name, read_local(file)
        if self._unsent.setdefault(name, content) != content:
            raise MidflightError(f"Two of the files to attach are named {name!r}.")

    async def upload(self, session: AsyncSessionClient) -> list[str]:
        unsent, self._unsent = self._unsent, {}
        for name, content in unsent.items():
            await _refuse_to_replace(session, name, content)
            await session.write_file(name, content)
            self._unmentioned.append(name)
        return list(unsent)

    def mention_in(self, prompt: str) -> str:
        names, self._unmentioned = self._unmentioned, []
        listed = "".join(f"\n- {name}" for name in names)
        return f"{prompt}\n\nAttached, in your working folder:{listed}" if names else prompt


async def _refuse_to_replace(session: AsyncSessionClient, name: str, content: bytes) -> None:
    try:
        present = await session.read_file(name)
    except ApiError as error:
        if error.code == "file_not_found":
            return
        raise
    if present != content:
        raise MidflightError(
            f"The workspace has another {name!r}. `midflight files put` can replace it."
        )
