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


def test_origins_are_read_as_browsers_send_them(monkeypatch):
    assert load_settings().cors_origins == []
    listed = " HTTPS://Tools.Example:443/ ,http://[::1]:5173,\r\ntauri://localhost, * ,"
    monkeypatch.setenv("MIDFLIGHT_CORS_ORIGINS", listed)
    expected = ["https://tools.example", "http://[::1]:5173", "tauri://localhost", "*"]
    assert load_settings().cors_origins == expected


@pytest.mark.parametrize(
    "bad",
    ["a.example", "localhost:5173", "https://a.example/app", "https://*.a.example", "null"],
)
def test_what_is_no_origin_is_refused_by_name(monkeypatch, bad):
    monkeypatch.setenv("MIDFLIGHT_CORS_ORIGINS", f"https://good.example,{bad}")
    with pytest.raises(StartupError) as refusal:
        load_settings()
    assert "MIDFLIGHT_CORS_ORIGINS" in str(refusal.value)
    assert f"'{bad}' is not an origin" in str(refusal.value)
