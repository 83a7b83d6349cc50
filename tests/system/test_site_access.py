"""Whom a site believes: MUNGE, the nodes' token and a proxy, on every route."""
import contextlib
import http.client
import http.server
import json
import os
import pwd
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import DAEMON, coretally, needs_root, wait_for
from sites import NODE_TOKEN, PROXY_TOKEN, Munge, write_secret
from test_api import BODIES, MATRIX, MODEL, OPERATIONS, expected_status, fill, imported

pytestmark = needs_root
# A proxy gives names, so these are users that every Debian has.
OWNER, OTHER, READER, ADMIN, PROXY = (pwd.getpwnam(name) for name in
                                      ("games", "news", "mail", "lp", "www-data"))
IMPORT = "/v1/import?host=n1&daemon_id=a"


@pytest.fixture
def site(start_site, folder):
    site = start_site("--reader-users", READER.pw_name, "--admin-users", ADMIN.pw_name,
                      "--proxy-users", PROXY.pw_name, "--proxy-token-file",
                      write_secret(folder / "proxy", PROXY_TOKEN), "--interval", "60s")
    site.call("POST", "/v1/import", imported("secret-job", "secret-app", uid=OWNER.pw_uid)
              + imported("mine", "common", uid=OTHER.pw_uid))
    return site


def ids(answer):
    assert answer.status == 200, answer.text
    return [run["id"] for run in answer.json["jobs"]]


def status_on_site(method, path, access, who):
    if who in ("node", "root"):
        return 200 if who == access == "node" else 403
    # Nobody is an admin from another host.
    return expected_status(method, path, access, "reader" if who == "admin" else who, tcp=True)


def test_who_sees_what_on_a_site(site):
    site.call("PUT", "/v1/bandwidth", MATRIX)
    site.call("PUT", "/v1/apps/secret-app/model", MODEL)
    users = {"owner": OWNER, "other": OTHER, "reader": READER, "admin": ADMIN,
             "root": pwd.getpwuid(0)}
    nonce = site.nonce()
    for (method, path), operation in sorted(OPERATIONS.items()):
        url = IMPORT if path == "/v1/import" else fill(path, "secret-job", "secret-app")

        def munge(uid, purpose):
            return "MUNGE " + site.munge.encode(f"coretally {nonce} {purpose} {method} {url}", uid)

        ways = [("node", munge(0, "node"), ()), ("node", f"Bearer {NODE_TOKEN}", ())]
        for who, user in users.items():
            ways += [(who, munge(user.pw_uid, "user"), ()),
                     (who, f"Bearer {PROXY_TOKEN}", [("X-Forwarded-User", user.pw_name)])]
        for who, authorization, headers in ways:
            # The connection is root's, which must count for nothing.
            answer = site.send(method, url, authorization, headers=headers,
                               body=json.dumps(BODIES[path]) if method == "PUT" else None)
            case = (method, url, who, authorization[:6], answer.text)
            assert answer.status == status_on_site(method, path, operation["x-access"], who), case
            if who in ("other", "node", "root"):
                asked = re.findall("secret-[a-z]+", url) if answer.status != 200 else []
                assert set(re.findall("secret-[a-z]+", answer.text)) <= set(asked), case


def test_a_bad_credential_is_refused(site, start_site, folder):
    def refusal(authorization, path="/v1/jobs", to=site):
        answer = to.send("GET", path, authorization)
        assert answer.status == 401, answer.text
        return answer.json["error"]

    def fresh(*options):
        return site.credential(OWNER.pw_uid, "GET", "/v1/jobs", *options)

    expiring, expired_at = fresh("--ttl=1"), time.time() + 2.1
    used = fresh()
    assert ids(site.send("GET", "/v1/jobs", used)) == ["secret-job"]
    assert "Replayed" in refusal(used)

    good = fresh()
    assert "MUNGE refuses" in refusal(good[:70] + "AB"[good[70] == "A"] + good[71:])
    for text in "MUNGE:", "MUNGE:AAAA:", "\xff" * 50, "MUNGE:" + "A" * 12000 + ":":
        assert "MUNGE refuses" in refusal("MUNGE " + text)
    stranger = Munge(folder / "stranger")
    forged = stranger.encode(f"coretally {site.nonce()} user GET /v1/jobs", OWNER.pw_uid)
    stranger.stop()
    assert "Invalid credential" in refusal("MUNGE " + forged)

    # Genuine, but meant for Slurm, for another request, for another site or for another decoder.
    assert "another request" in refusal("MUNGE " + site.munge.encode("", OWNER.pw_uid))
    assert "another request" in refusal(fresh(), "/v1/export")
    assert "another request" in refusal(fresh(), to=start_site())
    assert "Unauthorized" in refusal(fresh(f"--restrict-uid={OTHER.pw_uid}"))

    as_node = site.credential(OWNER.pw_uid, "POST", IMPORT, purpose="node")
    assert "may not send" in site.send("POST", IMPORT, as_node).json["error"]
    wait_for(lambda: time.time() > expired_at)
    assert "Expired" in refusal(expiring)


def test_a_credential_speaks_for_one_request_of_a_connection(site):
    with site.connect(tcp=True, uid=OTHER.pw_uid) as peer:
        credential = site.credential(OWNER.pw_uid, "GET", "/v1/jobs?fields=id")
        request = "GET /v1/jobs?fields=id HTTP/1.1\r\nHost: localhost\r\n{}\r\n\r\n".format
        peer.sendall((request(f"Authorization: {credential}") + request("Connection: close"))
                     .encode())
        assert re.findall(rb'"id": ?"([^"]*)"', peer.makefile("rb").read()) == [b"secret-job",
                                                                                b"mine"]


def test_only_the_site_can_decode_what_a_client_sends(site, folder):
    seen = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(401)
            self.send_header("WWW-Authenticate", f"MUNGE uid={READER.pw_uid}, nonce={'a' * 32}")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with site.imitation(Recorder) as settings:
        (folder / "login.conf").write_text(settings)
        assert coretally("jobs", "--site", check=False,
                         env={**os.environ, "CORETALLY_CONFIG": folder / "login.conf"}).returncode
    challenge, credential = seen
    assert challenge.strip() == "MUNGE"
    for uid, decoded in (0, False), (OTHER.pw_uid, False), (READER.pw_uid, True):
        done = subprocess.run(["unmunge", "-S", site.munge.socket], input=credential[6:], user=uid,
                              capture_output=True, text=True)
        assert (f"coretally {'a' * 32} user GET /v1/jobs" in done.stdout) == decoded


def test_a_stuck_munged_holds_up_nobody_else(site):
    credential = site.credential(OWNER.pw_uid, "GET", "/v1/jobs")
    site.munge.process.send_signal(signal.SIGSTOP)

    def connections():
        with open("/proc/net/unix") as table:
            return table.read().count(str(site.munge.socket))

    with ThreadPoolExecutor() as pool:
        idle = connections()
        stuck = pool.submit(site.send, "GET", "/v1/jobs", credential)
        wait_for(lambda: connections() > idle or stuck.done())
        assert site.post("n1", []).status == 200 and not stuck.done()
        site.munge.stop()
        assert stuck.result().status == 503 and "munged" in stuck.result().text


def test_only_the_proxy_is_believed(site, start_site):
    def ask(*names, to=site, authorization=None, uid=None):
        return to.send("GET", "/v1/jobs", authorization, uid=uid,
                       headers=[("X-Forwarded-User", name) for name in names])

    assert ids(ask(OWNER.pw_name, uid=PROXY.pw_uid)) == ["secret-job"]
    assert ids(ask(OWNER.pw_name, uid=OTHER.pw_uid)) == ["mine"]
    assert ids(ask(OWNER.pw_name, authorization=site.credential(OTHER.pw_uid, "GET", "/v1/jobs"))
               ) == ["mine"]
    assert ask(OWNER.pw_name, authorization=f"Bearer {NODE_TOKEN}").status == 403
    assert ask(OWNER.pw_name, authorization=f"Bearer {PROXY_TOKEN}x").status == 401
    for names in [], [OWNER.pw_name, OTHER.pw_name], [str(OWNER.pw_uid)], ["no-such-user"]:
        assert ask(*names, uid=PROXY.pw_uid).status == 403
    assert site.request("POST", "/v1/jobs/1/start", uid=PROXY.pw_uid,
                        headers={"X-Forwarded-User": ADMIN.pw_name}).status == 403

    plain = start_site()
    plain.call("POST", "/v1/import", imported("secret-job", "app", uid=OWNER.pw_uid))
    assert ids(ask(OWNER.pw_name, to=plain, uid=PROXY.pw_uid)) == []


def test_a_proxy_may_keep_many_connections(site):
    with contextlib.ExitStack() as held:
        for _ in range(40):
            connection = held.enter_context(contextlib.closing(http.client.HTTPConnection("mgmt")))
            connection.sock = site.connect(tcp=True, uid=PROXY.pw_uid)
            connection.request("GET", "/v1/jobs", headers={"X-Forwarded-User": OWNER.pw_name})
            assert connection.getresponse().status == 200


def test_a_node_adds_only_its_own_runs(site, start_site):
    run = {"id": "7", "start": "2027-01-01T00:00:00Z", "runtime_s": 5}
    for other in {"host": "n2"}, {"host": None}, {"daemon_id": "id-n2"}, {"merged_nodes": 9}:
        answer = site.post("n1", [run, {**run, **other}])
        assert answer.status == 400 and "only its own" in answer.text
    assert site.send("POST", "/v1/import", f"Bearer {NODE_TOKEN}", json.dumps(run)).status == 400
    assert not site.job("7")
    assert site.post("n1", [{**run, "figure_of_a_later_release": 1}]).json["added"] == 1

    strict = start_site("--node-names", "resolve")
    assert strict.post("localhost", [run]).status == 200
    assert "does not resolve" in strict.post("192.0.2.7", [run]).json["error"]


def test_a_node_daemon_takes_no_nodes(start_daemon, folder):
    node = start_daemon("--node-token-file", write_secret(folder / "token", NODE_TOKEN),
                        "--token-file", write_secret(folder / "readers", "of-readers"))
    for authorization in f"Bearer {NODE_TOKEN}", "Bearer of-readers", "MUNGE":
        answer = node.request("POST", IMPORT, tcp=True, headers={"Authorization": authorization})
        assert answer.status == 403 and "role = site" in answer.json["error"]


@pytest.mark.parametrize("settings, complaint", [
    ("site = http://mgmt:7311", "https://HOST"), ("site = https://a@b", "https://HOST"),
    ("site = https://", "https://HOST"), ("site = https://mgmt/path", "https://HOST"),
    ("role = site\nlisten = :7311", "needs TLS"), ("send-interval = 0", "less than 1s"),
    ("proxy-users = root", "neither root"),
    ("token-file = {0}\nnode-token-file = {0}", "different tokens")])
def test_bad_settings_are_named(folder, settings, complaint):
    (folder / "conf").write_text(settings.format(write_secret(folder / "token", NODE_TOKEN)))
    done = subprocess.run([DAEMON, "--check", "--config", folder / "conf"], capture_output=True,
                          text=True)
    assert done.returncode == 2 and complaint in done.stderr
