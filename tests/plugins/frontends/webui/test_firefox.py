"""The main path in Firefox. Playwright drives only a build of its own, so this uses Marionette."""

import asyncio
import json
import shutil
import subprocess
import time

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from minimal_agent import Agent, App
from minimal_agent.testing import call
from tests.plugins.server.serving import serving

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Any free port, and no way to another host.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


@pytest.fixture
def firefox(tmp_path_factory):
    if not FIREFOX:
        pytest.skip("needs firefox")
    profile = tmp_path_factory.mktemp("firefox")
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    port = profile / "MarionetteActivePort"
    with subprocess.Popen([FIREFOX, "--headless", "--marionette", "--profile", profile]) as process:
        try:
            while not (port.exists() and port.read_text()):
                assert process.poll() is None
                time.sleep(0.05)
            browser = Marionette(port=int(port.read_text()))
            browser.start_session()
            yield browser
            browser.delete_session()
        finally:
            process.terminate()


def shown(browser, selector, text=""):
    """Waits for a visible element that holds `text`."""

    def find(_):
        found = browser.find_elements(By.CSS_SELECTOR, selector)
        return next((each for each in found if each.is_displayed() and text in each.text), None)

    wait = Wait(browser, timeout=30, ignored_exceptions=(NoSuchElementException, StaleElementException))
    return wait.until(find, message=f"no {selector} with {text!r}")


@pytest.mark.timeout(300)
async def test_a_chat_an_approval_a_reload_a_menu_and_the_trace(firefox, scripted, workspace):
    def journey(url):
        firefox.navigate(url)
        shown(firefox, "#message").send_keys("Write it." + Keys.ENTER)
        shown(firefox, ".question button:not([aria-disabled])", "Allow once").click()
        shown(firefox, ".prose strong", "written")
        firefox.refresh()
        shown(firefox, ".tool[data-status=ok]", "a.txt")
        shown(firefox, "#sessions a", "Write it.").send_keys(Keys.TAB)
        firefox.get_active_element().send_keys(Keys.ENTER)
        shown(firefox, "[role=menuitem]", "Rename").send_keys(Keys.ESCAPE)
        shown(firefox, "#open-inspector").click()
        shown(firefox, "#panel", "write_file")
        firefox.navigate("about:blank")

    scripted.add(call("write_file", file_path="a.txt", content="one"), "It is **written**.")
    app = App(agents=Agent.from_config(llm=scripted.llm()))
    async with serving(app) as client:
        await asyncio.to_thread(journey, f"{client.base_url}/?token={app.token}")
    assert (workspace / "a.txt").read_text() == "one"
