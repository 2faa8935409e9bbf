"""What hands do that Playwright has no single call for."""


def click_twice(page, control, *, between):
    """A double click, whose second half comes once the page has shown what the first did."""
    control.hover()
    page.mouse.down()
    page.mouse.up()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def paste_image(control):
    """Pastes a red PNG, as from a screenshot tool."""
    control.evaluate(
        """async (control) => {
            const canvas = new OffscreenCanvas(32, 32);
            Object.assign(canvas.getContext("2d"), { fillStyle: "red" }).fillRect(0, 0, 32, 32);
            const clipboardData = new DataTransfer();
            const png = await canvas.convertToBlob();
            clipboardData.items.add(new File([png], "image.png", { type: png.type }));
            control.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }"""
    )
