"""The package, installed as a user would install it, away from the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.cluster import clean_environment, processes_under, run_midflight
from tests.support.programs import program
from tests.support.servers import free_port
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
SOURCES = ("api", "workers", "shared", "pyproject.toml", "README.md", ".gitignore")


def run(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", source.parent, source)
    (built,) = source.parent.glob("midflight-*.whl")
    return built


def git_url(source):
    git = [program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    env = clean_environment(source.parent / "git-home")
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *command, env=env)
    return f"git+{source.as_uri()}"


def assert_demo_proved_it(result, folder):
    assert result.returncode == 0, result.stdout + result.stderr
    said = " ".join(result.stdout.split())
    assert said.index("I hold model demo-small") < said.index(
        "I hold model demo-large, effort high"
    )
    assert said.count("my ship is called Kestrel") == 3  # the prompt, and each provider's quotation
    eventually(lambda: not processes_under(folder), what="the demo's processes to end")


def test_the_demo_ignores_the_users_settings_and_leaves_nothing(tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    settings = {"DATABASE_URL": f"postgresql://{nowhere}/real", "CONFIG": "/missing.toml"}
    env = {**clean_environment(tmp_path, settings), "TMPDIR": str(tmp_path)}
    assert_demo_proved_it(run_midflight("demo", env={**env, "http_proxy": nowhere}), tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [wheel, git_url])
def test_a_package_installs_elsewhere_and_runs_the_demo(package, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    venv.create(tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", package(source))
    shutil.rmtree(source)

    assert list(tmp_path.glob("venv/lib/*/site-packages/midflight_api/console/static/index.html"))
    home = tmp_path / "home"
    argv, env = [programs / "midflight", "demo"], clean_environment(home)
    assert_demo_proved_it(run(*argv, env=env, cwd=home), home)
