import shutil

import pytest
from playwright.async_api import async_playwright, expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    """It fails its test on a script error, or on anything that the page's policy had to block."""
    if not CHROMIUM:
        pytest.skip("needs chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = await browser.new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on("console", lambda line: "Security Policy" in line.text and page.problems.append(line.text))
        yield page
        await browser.close()
        assert page.problems == []
