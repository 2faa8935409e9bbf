"""`midflight chat`, in a real terminal and in a pipe."""

import json
import signal
import subprocess

import pexpect
import pytest

from midflight.cli.output import harmless
from tests.support.cluster import MIDFLIGHT
from tests.support.waiting import DEADLINE, eventually

HOSTILE = "\x1b]0;title\x07\x1b[31;5m\x9b2J[/bold]"


@pytest.fixture
def env(cluster):
    settings = {"URL": cluster.url, "TOKEN": cluster.token}
    return {**cluster.environment(settings=settings), "TERM": "xterm-256color"}


@pytest.fixture
def spawn(env):
    children = []

    def spawn(*arguments):
        options = {"timeout": DEADLINE, "encoding": "utf-8", "dimensions": (30, 200)}
        children.append(pexpect.spawn(MIDFLIGHT, list(arguments), env=env, **options))
        return children[-1]

    yield spawn
    for child in children:
        child.close(force=True)


@pytest.fixture
def chat(spawn, session):
    chat = spawn("chat", "-s", session.id)
    chat.expect_exact("idle")
    return chat


def exit_code(child):
    child.expect(pexpect.EOF)
    return child.wait()


def test_model_and_ctrl_c_work_while_a_reply_runs(chat, session, agent):
    chat.send("chunks still |going\x1b\rsleep 600\r")
    chat.expect_exact("going")
    eventually(agent.prompts)
    chat.send("/model large\r")
    chat.expect("model = large: .*deferred")
    assert session.turns()[0].status == "running"
    chat.sendintr()
    chat.expect_exact("Turn interrupted")
    chat.send("/effort high\r/mode read_only\rsettings\r")
    chat.expect_exact("model=large effort=high mode=plan")
    chat.sendeof()
    chat.expect_exact(f"midflight chat -s {session.id}")
    assert exit_code(chat) == 0


def test_provider_lists_the_providers_and_goes_on_with_another(chat, session):
    chat.send("/provider\r")
    chat.expect_exact("demo")
    chat.send("/provider demo\r")
    chat.expect("provider = demo")
    chat.send("hello\r")
    eventually(lambda: [turn.provider for turn in session.turns() if turn.text] == ["demo"])


def test_now_reaches_into_the_running_turn(chat, agent, workspace):
    chat.send(f"wait {workspace / 'gate'}\x1b\rsettings\r")
    eventually(agent.prompts)
    chat.send("/now model large\r")
    chat.expect("model = large: .*applied")
    (workspace / "gate").touch()
    chat.expect_exact("model=large")


def test_approvals_are_answered_with_y_and_n(chat, workspace):
    for file, answer, outcome in (("no.txt", "n", "denied"), ("yes.txt", "y", "wrote")):
        chat.send(f"write {file}\r")
        chat.expect_exact("Approval needed")
        chat.expect_exact("y/n")
        chat.send(f"{answer}\r")
        chat.expect_exact(outcome)
    assert [file.name for file in workspace.glob("*.txt")] == ["yes.txt"]


def test_a_mistake_is_explained_and_the_chat_goes_on(chat, agent):
    chat.send("/modle\r/effort wild\r/model\r")
    chat.expect_exact("There is no command /modle")
    chat.expect_exact("invalid_config")
    chat.expect_exact("plain")
    chat.send("/close\r")
    assert exit_code(chat) == 0
    assert agent.prompts() == []


def test_ctrl_c_twice_leaves_an_idle_chat(chat, session):
    chat.sendintr()
    chat.expect_exact("leave")
    chat.sendintr()
    assert exit_code(chat) == 0
    assert session.get().status == "idle"


def test_escape_sequences_and_markup_are_shown_as_text(chat, session):
    session.prompt(f"think {HOSTILE}\nchunks {'|'.join(HOSTILE)}\nchunks The|End")
    # The whole line, since a reply that is still streaming is drawn in pieces.
    chat.expect_exact(f"{harmless(HOSTILE)}TheEnd")
    shown = chat.before + chat.after
    assert shown.count("␛]0;title␇") >= 3
    assert shown.endswith("[/bold]TheEnd")
    assert not any(sequence in shown for sequence in ("\x1b]", "\x07", "31;5m\x9b", "\x9b"))


def test_a_secret_is_typed_unseen(spawn, client, name):
    child = spawn("secret", "set", name)
    child.expect_exact("Value:")
    assert child.waitnoecho()  # echo goes off after the prompt, and what was typed is dropped
    child.sendline("sk-hush-hush")
    assert exit_code(child) == 0
    assert "hush" not in child.before
    assert client.secret(name).version == 1


def test_piped_lines_run_in_order_and_stdout_holds_only_replies(cli, workspace):
    lines = "settings\r\n\n/model large\nsettings\nwrite note.txt\necho \x1b[2J"
    result = cli("chat", "-p", "scripted", "--workspace", workspace, input=lines)
    assert result.stdout.splitlines() == [
        "model=small effort=medium mode=default",
        "model=large effort=medium mode=default",
        "denied",
        "␛[2J",
    ]


@pytest.mark.parametrize("failure", ["fail", "/effort wild"])
def test_a_pipe_stops_at_its_first_failure(cli, session, agent, failure):
    cli("chat", "-s", session.id, input=f"{failure}\nnever\n", code=1)
    assert "never" not in [turn.prompt for turn in session.turns()]


def test_one_prompt_can_be_allowed_its_tools_and_printed_as_events(cli, session, workspace):
    flags = ["-s", session.id, "--on-approval", "allow", "--json"]
    lines = cli("chat", *flags, "write note.txt").stdout.splitlines()
    assert json.loads(lines[-1])["data"]["status"] == "completed"
    assert (workspace / "note.txt").exists()


@pytest.mark.usefixtures("heeded_ctrl_c")
def test_ctrl_c_in_a_pipe_interrupts_the_turn(env, session):
    argv = [MIDFLIGHT, "chat", "-s", session.id, "echo started\nsleep 600"]
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == 130
    assert session.wait(session.turns()[0]).status == "interrupted"
