import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sessions import warm
from tests.support.shared_clusters import PROVIDERS

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


@pytest.mark.timeout(900)
def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(own_cluster, tmp_path):
    # Only the scripted agent can start, whatever provider a generated request names.
    nowhere = {"kind": "acp", "command": ["no-such-agent-program"]}
    providers = {**PROVIDERS, "claude": nowhere, "codex": nowhere}
    file = {"default_provider": "scripted"}
    cluster = own_cluster(database="postgres", providers=providers, file=file)
    agent = cluster.api.create_agent("scripted")
    session, _ = warm(cluster.api, agent=agent)
    # Real ids take most requests past the first 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries.sessions]
        values = ["{session["id"]}"]
        [dictionaries.names]
        values = ["{agent["name"]}", "scripted"]
        [parameters]
        "path.session_id" = {{ dictionary = "sessions", probability = 0.8 }}
        "path.name" = {{ dictionary = "names", probability = 0.8 }}
        """
    )

    def fuzz(*options):
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{cluster.url}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {cluster.token}", "--checks", CHECKS]
        command += ["--seed", "1", "--max-examples", "12", "--phases", "coverage,fuzzing"]
        command += ["--suppress-health-check", "all", "--no-color", *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-8000:] + result.stderr

    fuzz("--exclude-method", "DELETE", "--exclude-path-regex", "/events$")
    fuzz("--include-method", "DELETE")
    # An open session's stream never ends. A generated request may have purged it already.
    assert cluster.api.delete(f"/v1/sessions/{session['id']}").status_code in (204, 404)
    fuzz("--include-path-regex", "/events$")
    assert "Traceback" not in cluster.logs(tail=10**9)
