import re
import shutil
import subprocess
import time

import pytest
from playwright.async_api import async_playwright, expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
BARE = ["--headless", "--no-sandbox", "--no-first-run", "--no-startup-window", "--disable-dev-shm-usage"]
# A desktop with a mouse, whose pages all run at full speed.
DESKTOP = [
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-back-forward-cache",
    "--disable-extensions",
    "--hide-scrollbars",
    "--password-store=basic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of one browser for all tests. Each has its own event loop, so each connects anew."""
    if not CHROMIUM:
        pytest.skip("needs chromium")
    profile = tmp_path_factory.mktemp("chromium")
    log = profile / "stderr"
    command = [CHROMIUM, *QUIET, *BARE, *DESKTOP, f"--user-data-dir={profile}", "--remote-debugging-port=0"]
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            while not (address := re.search(r"(ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield address[1]
        finally:
            process.terminate()


@pytest.fixture
async def page(chromium):
    """It fails its test on a script error, or on anything that the page's policy had to block."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(chromium)
        context = await browser.new_context()
        page = await context.new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on("console", lambda line: "Security Policy" in line.text and page.problems.append(line.text))
        yield page
        await context.close()
        assert page.problems == []
