import os

import pytest

from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings, load_settings
from tests.support.cluster import clean_environment, run_midflight

NUMBERS = [name.upper() for name in Settings.model_fields if name.endswith(("_seconds", "_days"))]


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("MIDFLIGHT_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("value", ["inf", "Infinity", "nan", "1e300", "-1"])
def test_a_time_that_no_timer_can_hold_is_refused_by_name(monkeypatch, value):
    for name in NUMBERS:
        monkeypatch.setenv(f"MIDFLIGHT_{name}", value)
    with pytest.raises(StartupError) as refusal:
        load_settings()
    assert [name for name in NUMBERS if f"MIDFLIGHT_{name}" not in str(refusal.value)] == []


def test_only_variables_that_nothing_reads_get_a_warning(monkeypatch, caplog):
    for name in ("MIDFLIGHT_URL", "MIDFLIGHT_TOKEN", "midflight_max_processes", "MIDFLIGHT_ZZZ"):
        monkeypatch.setenv(name, "7")
    assert load_settings().max_processes == 7
    assert caplog.messages == [
        "midflight: warning: MIDFLIGHT_ZZZ is not a setting, and is ignored."
    ]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["api", "worker", "flower", "db upgrade", "up"])
def test_every_role_suggests_a_name_and_refuses_an_endless_lease(tmp_path, command):
    env = clean_environment(tmp_path, {"MAX_PROCESS": "hush", "LEASE_SECONDS": "inf"})
    result = run_midflight(*command.split(), env=env)
    warning, error = result.stderr.splitlines()
    assert result.returncode == 1
    assert "Did you mean MIDFLIGHT_MAX_PROCESSES?" in warning and "hush" not in warning
    assert "MIDFLIGHT_LEASE_SECONDS" in error and "finite" in error
