import pytest

from midflight import MidflightError, Unreachable, local
from midflight.client.address import find_address

LOCAL = "http://127.0.0.1:1111"
OTHER = "http://127.0.0.1:2222"


@pytest.fixture(autouse=True)
def local_file(tmp_path, monkeypatch):
    monkeypatch.setenv("MIDFLIGHT_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("MIDFLIGHT_URL", raising=False)
    monkeypatch.delenv("MIDFLIGHT_TOKEN", raising=False)
    file = local.local_cluster_file(tmp_path)
    file.write_text(local.LocalCluster(url=LOCAL, token="local").model_dump_json())
    return file


def found(url=None, token=None):
    address = find_address(url, token)
    return address.url, address.token


def test_arguments_beat_the_environment_which_beats_the_local_cluster(monkeypatch):
    assert found() == (LOCAL, "local")
    monkeypatch.setenv("MIDFLIGHT_TOKEN", " env\r\n")
    assert found() == (LOCAL, "env")
    monkeypatch.setenv("MIDFLIGHT_URL", f"{OTHER}/ ")
    assert found() == (OTHER, "env")
    assert found(LOCAL, "given") == (LOCAL, "given")


def test_the_local_token_goes_to_the_local_url_only(monkeypatch):
    assert found(f"{LOCAL}/") == (LOCAL, "local")
    assert found(OTHER) == (OTHER, "")
    monkeypatch.setenv("MIDFLIGHT_URL", OTHER)
    assert found() == (OTHER, "")


def test_with_no_cluster_the_error_says_how_to_start_one(local_file):
    local_file.unlink()
    with pytest.raises(Unreachable, match="midflight up"):
        found()


@pytest.mark.parametrize(
    "url",
    [
        "localhost:1",
        "http://",
        "http://127.0.0.1:x",
        "http://127.0.0.1:99999",
        f"{OTHER}/#token=hush",
    ],
)
def test_a_bad_url_is_refused_without_showing_a_token(url):
    with pytest.raises(MidflightError, match="URL") as raised:
        found(url)
    assert "hush" not in str(raised.value)
