"""Drives the web page in headless Chromium."""
import base64
import contextlib
import os
import re
import shutil
from pathlib import Path

from harness import wait_for

DESK, PHONE = 1280, 390


@contextlib.contextmanager
def chromium(webdriver):
    options = webdriver.ChromeOptions()
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update", "no-proxy-server",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "window-size=1280,900",
                 "hide-scrollbars", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        driver.set_script_timeout(120)
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.devtools = driver.execute_cdp_cmd

    def reset(self):
        """Leaves the page, which would go on asking its daemon."""
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.resize(DESK)
        self.set_scheme("light")
        self.set_zone("UTC")

    def open(self, url, **options):
        self.driver.get("about:blank")
        self.driver.get(url)
        return self.settle(**options)

    def go(self, view, **options):
        """Goes there within the page, which takes less time than loading it."""
        self.js("location.hash = arguments[0]", f"#/{view}")
        return self.settle(**options)

    def settle(self, refused=False):
        """Waits for the view of the present address, checks it, and gives its text. Chromium logs
        each request that is `refused`."""
        wait_for(lambda: self.js("document.querySelector('main')?.dataset.shown === location.hash"),
                 60)
        assert not [line for line in self.driver.get_log("browser") if line["level"] == "SEVERE"
                    and not (refused and line["source"] == "network")]
        text, images, overflow = self.js(
            "[document.body.innerText, document.images.length, "
            "document.documentElement.scrollWidth - document.documentElement.clientWidth]")
        assert (images, overflow) == (0, 0)
        assert not re.search(r"undefined|NaN|null|\bfalse\b|\[object", text), text
        assert refused or not re.search("Not found|cannot be shown", text), text
        return text

    def js(self, expression, *args):
        return self.driver.execute_script(f"return {expression}", *args)

    def wait_text(self, words):
        return wait_for(lambda: words in (text := self.js("document.body.innerText")) and text, 60)

    def count(self, selector):
        return self.js("document.querySelectorAll(arguments[0]).length", selector)

    def rows(self):
        """The cells of the first table, by heading."""
        head, *rows = self.js("[...document.querySelector('table').rows]"
                              ".map(row => [...row.cells].map(cell => cell.innerText))")
        return [dict(zip(head, row)) for row in rows]

    def follow(self, text):
        self.js("[...document.links].find(a => a.textContent === arguments[0]).click()", text)
        return self.settle()

    def choose(self, menu, value):
        self.js("Object.assign(document.getElementById(arguments[0]), {value: arguments[1]})"
                ".dispatchEvent(new Event('change'))", menu, value)
        return self.settle()

    def fill(self, field, value):
        self.js("document.getElementsByName(arguments[0])[0].value = arguments[1]", field, value)

    def submit(self, field, value):
        self.fill(field, value)
        self.js("document.getElementsByName(arguments[0])[0].form.requestSubmit()", field)

    def mouse(self, kind, selector):
        """Gives where it pointed."""
        box = self.js("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()",
                      selector)
        place = {"x": box["x"] + 5, "y": box["y"] + 5}
        click = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
        self.devtools("Input.dispatchMouseEvent", {"type": kind, **place, **click})
        return place

    def resize(self, width, height=800):
        self.devtools("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def set_scheme(self, scheme):
        self.devtools("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def set_zone(self, zone):
        self.devtools("Emulation.setTimezoneOverride", {"timezoneId": zone})

    def redraw(self, **options):
        self.driver.execute_async_script("render().then(arguments[0])")
        return self.settle(**options)

    def redraw_unasked(self):
        """As the page does by itself every few seconds."""
        self.driver.execute_async_script("render({unasked: true}).then(arguments[0])")

    def picture(self, name, looks=((DESK, "light"), (DESK, "dark"), (PHONE, "light"),
                                   (PHONE, "dark")), **options):
        """Keeps pictures of the whole view in the folder that CORETALLY_PICTURES names."""
        if not (folder := os.environ.get("CORETALLY_PICTURES")):
            return
        for width, scheme in looks:
            self.resize(width, 300)
            self.set_scheme(scheme)
            self.redraw(**options)
            self.resize(width, self.js("document.body.offsetHeight"))
            data = self.devtools("Page.captureScreenshot", {})["data"]
            Path(folder, f"{name}-{width}-{scheme}.png").write_bytes(base64.b64decode(data))
        self.resize(DESK)
        self.set_scheme("light")
        self.redraw(**options)
