"""Finds things on a page the way a person or a screen reader does."""

from tests.support.waiting import eventually

LAPTOP = {"width": 1366, "height": 768}
NARROW = {"width": 375, "height": 740}


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def rows(scope):
    return scope.locator("tbody tr")


def transcript(page):
    return page.get_by_role("log", name="Transcript")


def send(page, text):
    """Send a prompt, and wait until it has been accepted."""
    field(page, "Prompt").fill(text)
    with page.expect_response("**/turns"):
        field(page, "Prompt").press("Enter")


def sign_out(page):
    """Returns after the reload that ends it. A refused poll can show the form sooner."""
    with page.expect_event("load"):
        button(page, "Sign out").click()


def wait_for_polls(page, path):
    """Returns once an answer for `path` has been drawn: the next request follows the drawing."""
    for _ in range(2):
        page.wait_for_event("response", lambda response: path in response.url)


def wait_for_toast(page, words):
    """One that has come and gone since the page was loaded counts too."""
    eventually(lambda: words in page.evaluate("toasted.join('\\n')"), what=f"a toast: {words}")


def lose_next_reply(page, pattern):
    """The server acts on the next such request, and the page hears nothing."""
    page.route(pattern, lambda route: (route.fetch(), route.abort()), times=1)
