"""Each `midflight` command in the docs' code blocks is one that the command line accepts."""

import re
import shlex

import pytest
import typer

from midflight.cli import app
from tests.docs.test_docs import PAGES

COMMANDS = [
    pytest.param(command, id=f"{page.name}: {command.strip()}")
    for page in PAGES
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    for command in re.findall(
        r"(?:^|[$(|] ?)\s*midflight ((?:'[^']*'|\"[^\"]*\"|[^\n|<>#)&])+)",
        block.replace("\\\n", " "),
        re.MULTILINE,
    )
]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_documented_command_is_understood(line):
    command, words = typer.main.get_command(app), shlex.split(line)
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]

    _, left_over, _ = command.make_parser(typer.Context(command)).parse_args(words)

    assert left_over == []
