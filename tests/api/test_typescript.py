"""The example and the manual's code, on types that openapi-typescript makes from the spec."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import clean_environment
from tests.support.nginx import balancer
from tests.support.programs import AGENTS, program, require
from tests.support.waiting import DEADLINE

ROOT = Path(__file__).parents[2]
PACKAGES = AGENTS / "typescript/node_modules"
# The compiler fails on a marked line that it accepts.
CLAIMS = """
import type { components } from "./midflight.js";
type Schemas = components["schemas"];

const least: [Schemas["SessionRequest"], Schemas["ApprovalAnswer"], Schemas["RolloutRequest"]] = [
  {}, { decision: "allow" }, { selector: { agent: "a" }, config: { effort: null } },
];
// @ts-expect-error
const misspelt: Schemas["SessionRequest"] = { config: { modle: "x" } };
// @ts-expect-error
const mistyped: Schemas["SessionRequest"] = { config: { sandbox: "yes" } };

function narrow(event: Schemas["Event"]) {
  // @ts-expect-error
  if (event.type === "approval.requested") event.data.id.length;
  if (event.truncated) return;
  if (event.type === "approval.requested") event.data.id.length;
  // @ts-expect-error
  if (event.type === "turn.ended") event.data.status satisfies number;
  // @ts-expect-error
  if (event.type === "turn.started") event.data.config.model satisfies string | null;
}
"""


@pytest.mark.timeout(600)
def test_the_example_compiles_and_runs_through_two_api_nodes(shared_clusters, tmp_path):
    require(PACKAGES.exists(), "openapi-typescript")
    cluster = shared_clusters.get("double")
    member = cluster.client_as("member", "scripter")
    folder = tmp_path / "example"
    leftovers = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "examples/typescript", folder, ignore=leftovers)
    (folder / "node_modules").symlink_to(PACKAGES)
    (folder / "claims.ts").write_text(CLAIMS)
    manual = (ROOT / "docs/typescript.md").read_text()
    (folder / "manual.ts").write_text(re.search(r"```ts\n(.*?)```", manual, re.DOTALL)[1])

    with balancer(cluster) as front:
        settings = {"URL": f"http://127.0.0.1:{front.port}", "TOKEN": member.token}
        env = {**clean_environment(tmp_path, settings), "NPM_CONFIG_UPDATE_NOTIFIER": "false"}
        options = {"capture_output": True, "text": True, "timeout": 8 * DEADLINE}
        done = subprocess.run([program("npm"), "start"], cwd=folder, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr

    [session] = member.items("/v1/sessions")
    [turn] = member.items(f"/v1/sessions/{session['id']}/turns")
    assert "demo-large" in turn["text"]
    ending = f"The turn completed, with {turn['usage']['output_tokens']} tokens."
    assert done.stdout.endswith(
        f"scripter changed the model to demo-large\n{turn['text']}\n{ending}\n"
    )
