"""What hands do that Playwright has no single call for."""


def click_twice(page, control, *, between):
    """A double click, whose second half comes once the page has shown what the first did."""
    control.hover()
    page.mouse.down()
    page.mouse.up()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
