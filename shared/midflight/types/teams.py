"""Teams, and people who leave."""

from midflight.types.fleet import Team, TeamRequest
from midflight.types.leaving import Offboarded

__all__ = ["Offboarded", "Team", "TeamRequest"]
