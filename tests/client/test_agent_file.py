import pytest

from midflight import MidflightError
from midflight.cli.agent_file import read_agents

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
        return {name: agent.model_dump() for name, agent in read_agents([path]).items()}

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
        ("yaml", "agent: {a: {}}", "agents: Field required"),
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
        read_agents(sorted(tmp_path.iterdir()))
