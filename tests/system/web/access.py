"""Reaching the page: as a user, through a proxy, with a token, on a phone, by any address."""
import contextlib
import http.server
import subprocess
import threading

from browser import DESK, PHONE
from harness import ROOT, needs_root, quote, wait_for
from records import import_records, record
from web.common import MARKUP


@contextlib.contextmanager
def tunnel(daemon, uid):
    """A port that leads to the daemon as that user, as through ssh -L."""
    relay = ROOT / "tests/system/programs/relay.py"
    with subprocess.Popen(["/usr/bin/python3", relay, str(daemon.port), str(uid)], text=True,
                          stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@needs_root
def test_an_ordinary_user_sees_their_own_jobs(daemon, page):
    daemon.start_job("mine", uid=4242, app="lmp", cpus="0")
    daemon.start_job("theirs", uid=4243, app="lmp")
    with tunnel(daemon, 4242) as url:
        jobs = page.open(url)
        assert "mine" in jobs and "theirs" not in jobs and "1 job" in jobs
        assert "only admins and readers" in page.follow("Node") and page.count(".cpu") == 0
        page.picture("user")
        page.follow("mine")
        app = page.follow("lmp")
        assert "theirs" not in app and "coretally model fit --app lmp --output" in app
        assert "Waste" not in page.follow("Applications")
        assert "No job matches" in page.go("jobs?user=4243")
        page.driver.get("about:blank")


def test_the_page_works_under_a_prefix(site, page):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = site.request("GET", self.path.removeprefix("/apps/tally"), tcp=True)
            self.send_response(answer.status if self.path.startswith("/apps/tally/") else 404)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(answer.text.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            page.open(f"http://127.0.0.1:{proxy.server_port}/apps/tally/")
            assert "Roofline" in page.follow("481777")
            assert page.js("[...document.links].every(a => a.pathname === '/apps/tally/')")
        finally:
            page.driver.get("about:blank")
            proxy.shutdown()


def test_the_token_is_asked_for(start_daemon, page, visit, folder):
    (folder / "token").write_text("t" * 32)
    (folder / "token").chmod(0o600)
    visit(start_daemon("--token-file", folder / "token"), "status")
    page.js("(sessionStorage.token = 'stale', location.hash = '#/node')")
    wait_for(lambda: page.count("input[name=token]"), 60)
    page.submit("token", "t" * 32)
    wait_for(lambda: page.count(".cpu"), 60)


def test_every_view_fits_a_phone(site, page, visit):
    page.resize(PHONE)
    visit(site)
    for view in "jobs", "jobs/481777", "apps", "apps/lmp", "node", "status", "bandwidth", \
            "jobs/490000", "report?since=2026-12-30", "compare?a=481777&b=481778":
        page.go(view)
        assert page.js("[...document.querySelectorAll('.scroll')]"
                       ".every(box => box.scrollWidth <= box.clientWidth)"), view


def test_odd_ids_and_wrong_addresses(daemon, page, visit):
    odd = [".", "..", "50%", "a+b&c", "x" * 250]
    import_records(daemon, [record(name, name, 1, name=name) for name in odd])
    page.resize(PHONE)
    visit(daemon, "jobs")
    for name in odd:
        assert f"Job {name} " in page.go(f"jobs/{name}")
        assert "Runs\n1" in page.follow(name)
    page.resize(DESK)
    for view, words in [("jobs/absent", "Search for “absent”"), ("constructor", "no such page"),
                        (f"jobs?since={quote(MARKUP)}", "is not a time"),
                        ("apps?sort=size", "Sort must be one of")]:
        assert words in page.go(view, refused=True)


def test_a_view_that_was_left_does_not_come_back(site, page, visit):
    visit(site, "status")
    page.driver.execute_async_script("""
        history.replaceState(null, "", "#/report");
        const left = render();
        history.replaceState(null, "", "#/apps");
        Promise.all([left, render()]).then(arguments[0])""")
    assert "Waste" in page.settle() and page.js("location.hash") == "#/apps"
