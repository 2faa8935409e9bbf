"""The demo's words."""

NOTE_FILE = "midflight-demo-note.md"

INTRODUCTION = (
    "I am midflight's **demo agent**. My replies are scripted and no model is called, "
    "but my settings change just as a real agent's do.\n\n"
)

SUGGESTIONS = (
    "Things to try:\n\n"
    "- Change my model, then ask again.\n"
    "- Ask for *the tour* or *a long reply*, and change my model while I talk.\n"
    "- Ask me to *write a note*, to see an approval.\n"
)

CHAPTERS = {
    "Change the model while I talk": (
        "This reply is slow on purpose. Pick another model now, and ask for the change to apply "
        "at once (`when=now`). My process keeps running, and each section opens with the model "
        "that I hold as I write it."
    ),
    "Every change gets an answer": (
        "Each key that you submit lands in one of four lists:\n\n"
        "- `applied`: the live process has it.\n"
        "- `deferred`: it is stored, and in force by the next turn.\n"
        "- `unsupported`: this provider cannot do it.\n"
        "- `failed`: a tightening was not confirmed, so the process was stopped."
    ),
    "Desired beside observed": (
        "A session shows the config that you asked for beside the config that its process "
        "confirmed. Try `high` effort: only `demo-large` offers it, so asking for it on "
        "`demo-small` is refused and nothing is stored."
    ),
    "The conversation outlives the process": (
        "Whatever you have read here was stored before it reached you, so you can reconnect and "
        "miss nothing. When my process is replaced, the next one resumes this conversation and "
        "is given the same settings."
    ),
    "Permissions": (
        "An ordinary edit waits for the next turn, but a tighter permission mode applies at once. "
        "In `ask` mode I need your approval to write a file. In `read_only` I cannot write, and "
        "in `full_access` I do not ask."
    ),
}
