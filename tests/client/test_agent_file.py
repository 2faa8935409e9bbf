import pytest

from midflight import MidflightError
from midflight.cli.agent_file import files_in, read_definitions

SAMPLES = {
    "yaml": "agents:\n  a:\n    provider: p\n    config:\n      instructions: |\n        é\n",
    "json": '{"agents": {"a": {"provider": " p ",\n"config": {"instructions": "é\\n"}}}}\n',
    "toml": '[agents.a]\nprovider = "p"\nconfig.instructions = """\né\n"""\n',
}


@pytest.fixture
def read(tmp_path):
    def read(suffix, content, **saved_as):
        path = tmp_path / f"agents.{suffix}"
        path.write_text(content, **{"encoding": "utf-8", **saved_as})
        return read_definitions([path]).model_dump()["agents"]

    return read


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize("saved_as", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_every_format_gives_the_same_agents(read, suffix, saved_as):
    expected = {"a": {"provider": "p", "config": {"instructions": "é\n"}}}
    assert read(suffix.upper(), SAMPLES[suffix], **saved_as) == expected


def test_yaml_keeps_what_was_typed_and_merges_anchors(read):
    agents = read(
        "yml",
        """
        agents:
          007: {config: &base {model: 3.10, effort: off, max_model_calls: 10}}
          12: {config: {<<: *base, model: 2025-01-01}}
        """,
    )
    assert agents["007"]["config"] == {"model": "3.10", "effort": "off", "max_model_calls": 10}
    assert agents["12"]["config"] == {**agents["007"]["config"], "model": "2025-01-01"}


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("yaml", "agents:\n  a: {}\n  a: {}\n", "line 3: 'a' is given twice"),
        ("json", '{"agents": {"a": {"config": {"model": 1, "model": 2}}}}', "'model' is given"),
        ("toml", "[agents.a]\n[agents.a]\n", "line 2"),
        ("yaml", "agents: {a: {model: x}}", "agents.a.model"),
        ("yaml", "agents:\n  a:\n    provider:\n", "agents.a.provider: is empty"),
        ("yaml", "agents: {a b: {}}", "agents.a b"),
        ("yaml", "agent: {a: {}}", "agent: no such key"),
        ("yaml", "teams:\n  web:\n    agents:\n", "line 3: agents is empty"),
        ("yaml", "teams:\n  web:\n    budget_usd:\n", "line 3: budget_usd is empty"),
        ("yaml", "teams:\n  web:\n    budget_usd: 1,500\n", "budget_usd: expected a number"),
        ("yaml", "agents:\n\ta: {}", "line 2"),
        ("yaml", "agents: {}\n---\nagents: {}", "single document"),
        ("yaml", "agents: {a: {config: &loop {model: *loop}}}", "Circular"),
        ("yaml", "", "expected `agents"),
        pytest.param("json", "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, suffix, content, cause):
    with pytest.raises(MidflightError, match=cause):
        read(suffix, content)


def test_an_agent_in_two_files_is_refused(tmp_path):
    for suffix, content in SAMPLES.items():
        (tmp_path / f"agents.{suffix}").write_text(content, "utf-8")
    with pytest.raises(MidflightError, match="'a' is given twice"):
        read_definitions(sorted(tmp_path.iterdir()))


def test_an_amount_in_yaml_is_a_number(tmp_path):
    path = tmp_path / "all.yaml"
    path.write_text("teams: {web: {budget_usd: 12.50}}\nagents: {a: {config: {budget_usd: .5}}}")
    found = read_definitions([path])
    assert (found.teams["web"].budget_usd, found.agents["a"].config) == (12.5, {"budget_usd": 0.5})


def test_a_folder_gives_its_known_files_and_names_the_rest(tmp_path):
    for name in ("a.YML", "teams/b.toml", "notes.txt", ".git/c.json", "._a.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    wanted = [tmp_path / "a.YML", tmp_path / "teams/b.toml"]
    assert files_in([tmp_path]) == (wanted, [tmp_path / "notes.txt"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(MidflightError, match="holds no YAML"):
        files_in([tmp_path / "empty"])
