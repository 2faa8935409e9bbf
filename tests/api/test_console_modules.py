"""The console has no build step to notice a broken import, and one blanks every page."""

import re
from pathlib import Path

from midflight_api import console

MODULES = Path(console.__file__).with_name("static") / "js"


def test_every_name_that_a_module_imports_is_exported():
    imports = [
        (name, module.parent / source)
        for module in MODULES.rglob("*.js")
        for names, source in re.findall(r'import \{([^}]*)\} from "(.+)"', module.read_text())
        for name in re.findall(r"(\w+)(?: as \w+)?", names)
    ]
    assert len(imports) > 100
    for name, source in imports:
        exported = rf"export (async )?(const|let|class|function\*?) {name}\b"
        assert re.search(exported, source.read_text()), (name, source)
