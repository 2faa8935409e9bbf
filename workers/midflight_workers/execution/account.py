"""As whom a program runs."""

import os
import pwd
from dataclasses import dataclass
from typing import Any

from midflight_workers.errors import ProviderError


@dataclass(frozen=True)
class Account:
    """A user other than the worker's own."""

    name: str
    uid: int
    gid: int
    home: str

    @classmethod
    def named(cls, name: str) -> "Account":
        """Blocks, since users may come from a directory server."""
        try:
            user = pwd.getpwnam(name)
        except KeyError:
            raise ProviderError(f"There is no user {name!r} on this host.") from None
        return cls(user.pw_name, user.pw_uid, user.pw_gid, user.pw_dir)

    def require_reachable(self) -> None:
        if os.geteuid() not in (0, self.uid):
            raise ProviderError(
                f"Only a worker that runs as root can start programs as {self.name!r}."
            )

    @property
    def groups(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)

    def popen_options(self) -> dict[str, Any]:
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": self.groups}
