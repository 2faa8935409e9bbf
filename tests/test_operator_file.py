from pathlib import Path

import pytest

from midflight_shared.errors import StartupError
from midflight_shared.operator_file import read_operator_file

CLEAN = """default_provider = "opencode"

[providers.opencode]
kind = "acp"
command = ["opencode", "acp"]
env = { PORT = "8080" }
modes = { read_only = "plan" }
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "midflight.toml").write_bytes(text.encode(encoding))
        return read_operator_file(tmp_path / "midflight.toml")

    return read_text


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("default", "\ufeffdefault"),
        ("\n", "\r\n"),
        ('= "opencode"', '= " OpenCode "'),
        ('kind = "acp"', 'kind = " ACP"'),
        ('["opencode"', '["opencode "'),
        ('"8080"', "8080"),
        ("read_only", "Read-Only"),
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(read, clean, typed):
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ('= "opencode"', '= "opencod"', "'opencod' is not one of claude, codex, demo, opencode"),
        ("kind = ", "kind =\u00a0", "U+00A0 NO-BREAK SPACE"),
        ('"plan"', "\u201cplan\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ('["opencode", "acp"]', '"opencode acp"', "opencode.command: give a list of words"),
        ('["opencode"', '[" "', "opencode.command: the program's name is empty"),
        ('"8080"', '"\\u0000"', "opencode.env.PORT: must not hold a NUL"),
        ("PORT", '"A=B"', "opencode.env.A=B"),
        ('"plan"', '"plan", readonly = "x"', "opencode.modes: a mode is listed twice"),
        ("modes", "mode", "opencode.mode: Extra inputs"),
        ('"plan" }\n', '"plan', "not valid TOML"),
    ],
)
def test_a_mistake_is_named(read, clean, typed, message):
    with pytest.raises(StartupError) as refusal:
        read(CLEAN.replace(clean, typed))
    assert message in str(refusal.value)


def test_utf_16_is_refused_by_name(read):
    with pytest.raises(StartupError, match="save it as UTF-8"):
        read(CLEAN, "utf-16")


def test_a_program_may_be_named_from_the_home_folder(read):
    file = read(CLEAN.replace('["opencode"', '["~/bin/opencode"'))
    assert file.providers["opencode"].command == [str(Path.home() / "bin/opencode"), "acp"]
