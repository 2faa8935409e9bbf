"""Something to look at after a reset, put in through the API like anyone's data."""

from midflight import Client, MidflightError
from midflight_shared.launch.supervisor import say
from midflight_shared.rules.providers import KEYLESS_PROVIDER

AGENTS = {"sample-reviewer": "read_only", "sample-builder": "ask"}
TEAMS = ("web", "payments")


def add_sample_data(url: str, token: str) -> None:
    """A failure is only logged: the cluster is of use without samples."""
    try:
        with Client(url, token) as client:
            for name, mode in AGENTS.items():
                client.create_agent(name, KEYLESS_PROVIDER, config={"permission_mode": mode})
                for team in TEAMS:
                    labels = {"sample": "true", "team": team}
                    client.create_session(agent=name, labels=labels).submit("Hello!")
    except MidflightError as error:
        say(f"The sample data could not be added: {error}")
