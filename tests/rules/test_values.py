"""Tool names, hosts, and references to secrets."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.rules import network
from midflight_shared.rules.derive import derive
from midflight_shared.rules.keys import parse_value
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.providers import BUILT_IN, traits_of
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.rules.secret_references import resolve_secrets, secret_uses
from midflight_shared.rules.tools import is_disabled, unknown_tools

TRAITS = Traits(keys={}, tools=("Bash", "WebFetch", "Agent"), tool_aliases={"agent": ["task"]})


@pytest.mark.parametrize(
    ("disabled", "tool", "expected"),
    [
        ("bash", "Bash", True),
        ("Web*", "WebFetch", True),
        ("Web?etch", "WebFetch", True),
        ("[bd]ash", "Bash", True),
        ("Task", "Agent", True),
        ("mcp__my-docs", "mcp__my_docs__search", True),
        ("mcp__docs", "mcp__docs2__search", False),
        ("Bash", "BashOutput", False),
    ],
)
def test_a_disabled_name_covers_its_tool_however_it_is_spelt(disabled, tool, expected):
    assert is_disabled(tool, [disabled], TRAITS) is expected


@given(st.text(st.sampled_from("aB_-.*?+\\|$^é "), min_size=1, max_size=12))
def test_any_name_disables_the_tool_of_that_name(name):
    assert is_disabled(name, [name], TRAITS)
    assert not is_disabled(name, [], TRAITS)


def test_only_a_name_that_matches_no_known_tool_is_warned_of():
    [warning] = unknown_tools(["Bsah", "web*", "task", "mcp__docs"], TRAITS)
    assert "'Bsah'" in warning and "Did you mean Bash?" in warning
    assert unknown_tools(["Bsah"], Traits(keys={})) == []


def test_hosts_are_stored_in_one_spelling():
    given_hosts = [" PyPI.org. ", "pypi.org", "*.GitHub.com:0443", "[0:0::1]:80", "*"]
    assert parse_value("network", given_hosts, {}) == [
        "pypi.org",
        "*.github.com:443",
        "[::1]:80",
        "*",
    ]


@pytest.mark.parametrize("entry", ["https://pypi.org", "a/b", "a:0", "a:99999", "a*.b", "::1", "é"])
def test_what_is_not_a_host_is_refused(entry):
    with pytest.raises(ValueError, match=r"host|port"):
        parse_value("network", [entry], {})


@pytest.mark.parametrize(
    ("entry", "host", "port", "expected"),
    [
        ("pypi.org", "PyPI.org.", 443, True),
        ("pypi.org", "files.pypi.org", 443, False),
        ("*.github.com", "api.github.com", 22, True),
        ("*.github.com", "github.com", 443, False),
        ("*.github.com", "notgithub.com", 443, False),
        ("db.internal:5432", "db.internal", 5433, False),
        ("[::1]:80", "::1", 80, True),
        ("*:443", "anything.example", 443, True),
    ],
)
def test_an_entry_allows_its_hosts_and_no_others(entry, host, port, expected):
    assert network.allows([entry], host, port) is expected


INNER_NETWORKS = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "0.0.0.0/8")
INNER_NETWORKS += ("169.254.0.0/16", "100.64.0.0/10", "::1/128", "fe80::/10", "fc00::/7")


@given(st.sampled_from(INNER_NETWORKS).flatmap(lambda net: st.ip_addresses(network=net)))
def test_a_wildcard_never_covers_an_inner_address_but_a_name_does(address):
    forms = [str(address)]
    if isinstance(address, ipaddress.IPv4Address):
        forms += [f"::ffff:{address}", f"64:ff9b::{address}"]
    for form in forms:
        assert not network.may_connect(["*", "*.example.com"], "a.example.com", 80, form)
        assert network.may_connect(["*", "a.example.com"], "a.example.com", 80, form)
    assert network.may_connect(["*"], "a.example.com", 80, "93.184.216.34")


def test_confining_a_session_or_removing_a_host_is_a_tightening():
    assert tightening({}, {"sandbox": True}) == {"sandbox": True}
    assert tightening({"network": ["a", "b"]}, {"network": ["a"]}) == {"network": ["a"]}
    assert tightening({"network": ["a"]}, {}) == {"network": None}
    assert tightening({"sandbox": True, "network": ["a"]}, {"network": ["a", "b"]}) == {}


@given(st.booleans(), st.booleans(), st.none() | st.booleans())
def test_no_override_leaves_a_required_sandbox(on_agent, in_policy, own):
    overrides = {} if own is None else {"sandbox": own}
    limits = Limits(sandbox=in_policy)
    derived = derive(traits_of(BUILT_IN["demo"]), {"sandbox": on_agent}, overrides, limits, "/own")
    assert derived.config["sandbox"] is bool(on_agent or in_policy or own)


PIECES = {"${A}": "${B}", "${env:B}": "b", "$${A}": "${A}", "x$y": "x$y", "{A}": "{A}", " ": " "}


@given(st.lists(st.sampled_from(list(PIECES))))
def test_placeholders_are_filled_once_and_survive_being_stored_again(pieces):
    servers = parse_value("mcp_servers", {"s": {"command": "c", "args": ["".join(pieces)]}}, {})
    assert parse_value("mcp_servers", servers, {}) == servers
    used = {name for _, name in secret_uses({"mcp_servers": servers})}
    assert used == {name for name, piece in (("A", "${A}"), ("B", "${env:B}")) if piece in pieces}
    resolved = resolve_secrets(servers, {"A": "${B}", "B": "b"})
    assert resolved["s"]["args"] == ["".join(map(PIECES.get, pieces))]


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"type": "sse", "url": "http://a"}, "stdio or http"),
        ({"type": "stdio", "url": "http://a"}, "needs `command`"),
        ({"command": "c", "args": ["${A:-hush}"]}, r"write \$\{NAME\}"),
        ({"command": "c", "env": {"secret": "hush"}}, "give each value a name"),
        ({"url": "ftp://hush"}, "must start with http"),
    ],
)
def test_a_server_that_cannot_be_honoured_is_refused_with_the_cause(server, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        parse_value("mcp_servers", {"s": server}, {})
    assert "hush" not in str(refusal.value)
