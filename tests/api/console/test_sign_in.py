import pytest
from playwright.sync_api import expect

from tests.api.console.pages import field, sign_out
from tests.support.cluster import Cluster
from tests.support.issuer import AUDIENCE, Issuer


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with Issuer(tmp_path_factory.mktemp("issuer")) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def stranger(tmp_path_factory, issuer):
    file = {"oidc": issuer.table(AUDIENCE)}
    with Cluster(tmp_path_factory.mktemp("sign-in"), file=file) as cluster:
        yield cluster.client(None)


@pytest.fixture
def sign_in(visit, stranger, issuer):
    def open_page(subject):
        page = visit(stranger, "/approvals", signed_in=False, also=issuer.url)
        page.get_by_role("button", name="Sign in with 127.0.0.1").click()
        field(page, "Account").fill(subject)
        page.keyboard.press("Enter")
        return page

    return open_page


def test_a_person_signs_in_stays_signed_in_and_signs_out(sign_in, stranger, issuer):
    page = sign_in(issuer.person("staff", email="di@example.com", seconds=3600))
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    assert page.url == f"{stranger.url}/#/approvals"

    first = "Bearer " + page.evaluate("localStorage['midflight.token']")

    def is_renewed(response):
        return "/v1/" in response.url and response.request.headers["authorization"] != first

    # Only the page's clock moves, so that no slow request can outlive its token.
    with page.expect_response(is_renewed) as renewed:
        page.evaluate("() => { const { now } = Date; Date.now = () => now() + 3_580_000 }")
    assert renewed.value.ok
    expect(page.get_by_role("banner")).to_contain_text("oidc:di@example.com")

    sign_out(page)
    expect(field(page, "Token")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert issuer.requests("/token/revocation") == 1


def test_someone_in_no_mapped_group_is_told_so(sign_in, issuer):
    page = sign_in(issuer.person("guests"))
    expect(page.get_by_text("in no group that may use this cluster")).to_be_visible()


def test_a_code_from_another_browser_is_not_redeemed(visit, stranger, issuer):
    page, before = visit(stranger, signed_in=False), issuer.requests("/token")
    page.goto("/?code=theirs&state=theirs")
    expect(page.get_by_text("not started in this tab")).to_be_visible()
    assert issuer.requests("/token") == before
