"""What each role may do. No other module knows a role by its name."""

from enum import Enum, auto


class Permission(Enum):
    READ = auto()  # its own sessions, and the agents, providers, workers and policy
    SEE_TEAM = auto()  # its team's sessions count as its own
    SEE_ALL = auto()  # everyone's sessions count as its own
    WORK = auto()  # create sessions, and use, edit and stop those that it sees
    ADMINISTER = auto()  # agents, limits, secrets, tokens, the audit log and reserved keys


ADMIN_ROLE = "admin"

_GRANTS = {
    ADMIN_ROLE: frozenset(Permission),
    "lead": frozenset({Permission.READ, Permission.WORK, Permission.SEE_TEAM}),
    "member": frozenset({Permission.READ, Permission.WORK}),
    "viewer": frozenset({Permission.READ, Permission.SEE_TEAM, Permission.SEE_ALL}),
}


def grants(role: str, permission: Permission) -> bool:
    """A role that is not listed, such as one from a later release, has no permission."""
    return permission in _GRANTS.get(role, ())


def needs_team(role: str) -> bool:
    return grants(role, Permission.SEE_TEAM) and not grants(role, Permission.SEE_ALL)


def roles_with(permission: Permission) -> list[str]:
    return [role for role in _GRANTS if grants(role, permission)]
