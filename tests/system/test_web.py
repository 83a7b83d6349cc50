"""The web page and a job's HTML report, in headless Chromium.

The tests are in web/. They are all collected here, since pytest gives each file to one worker, and
so they share one browser and one site.
"""
import shutil

import pytest

from browser import Page, chromium
from harness import Daemon
from records import import_records, numa_matrix
from site_records import array_tasks, site_runs, wide_job
from web.access import *  # noqa: F401, F403
from web.apps import *  # noqa: F401, F403
from web.common import SITE_END
from web.faults import *  # noqa: F401, F403
from web.jobs import *  # noqa: F401, F403
from web.lists import *  # noqa: F401, F403
from web.node import *  # noqa: F401, F403

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium-driver")


@pytest.fixture(scope="module")
def browser():
    with chromium(webdriver) as driver:
        yield driver


@pytest.fixture
def page(browser, start_daemon):
    """Leaves the page before the daemons stop."""
    page = Page(browser)
    page.reset()
    yield page
    browser.get("about:blank")


@pytest.fixture
def visit(page):
    return lambda daemon, view="", **options: page.open(f"{daemon.url}/#/{view}", **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """No test changes it."""
    daemon = Daemon(tmp_path_factory.mktemp("w"), "--interval", "60s", script={}).start()
    import_records(daemon, [
        *site_runs(109, SITE_END), *wide_job("481777", SITE_END - 9000),
        *wide_job("481778", SITE_END - 19000, steps=48, pair=0.4),
        *array_tasks(490000, SITE_END - 400000, 20)])
    daemon.call("PUT", "/v1/bandwidth", {**numa_matrix(2, 2), "host": "n001"})
    yield daemon
    daemon.stop()
