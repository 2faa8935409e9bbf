"""The shipped alert rules, checked by Prometheus's own tool."""

import re
import subprocess
from pathlib import Path

from tests.operations.scraping import Scrape
from tests.support.api import ok
from tests.support.programs import program
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
RULES = ROOT / "docker" / "alerts.yml"


def promtool(*arguments, text=""):
    argv = [program("promtool"), *arguments]
    result = subprocess.run(argv, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_every_series_that_a_rule_names_is_exported(fleet):
    unused = {"url": fleet.url, "events": ["*"], "selector": {"ids": ["none"]}}
    ok(fleet.api.put("/v1/webhooks/unused", json=unused))
    scrape = Scrape(fleet.api)
    ok(fleet.api.delete("/v1/webhooks/unused"))
    named = re.findall(r'(midflight_\w+)(?:\{(\w+)="(\w+)"\})?', RULES.read_text())
    assert named
    for name, label, value in named:
        wanted = {(label, value)} if label else set()
        assert any(found == name and has >= wanted for found, has in scrape), name


def test_the_page_passes_prometheuss_lint(fleet):
    fleet.api.run(fleet.api.create_session("scripted"))
    eventually(lambda: Scrape(fleet.api)("turn_seconds_count"))
    promtool("check", "metrics", text=Scrape(fleet.api).text)


def test_the_manual_lists_exactly_the_exported_metrics_and_the_alerts(fleet):
    manual = (ROOT / "docs" / "operations.md").read_text()
    exported = re.findall(r"# TYPE (\w+)", Scrape(fleet.api).text)
    assert set(re.findall(r"`(midflight_\w+)`", manual)) == set(exported)
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    assert set(re.findall(r"`(Midflight[A-Z]\w+)`", manual)) == set(alerts)
