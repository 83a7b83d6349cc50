"""The server itself: errors, limits, sockets, callers and TLS."""
import contextlib
import csv
import ctypes
import http.client
import io
import json
import os
import pwd
import re
import signal
import socket
import ssl
import subprocess
import sys

import pytest

from harness import DAEMON, Answer, Daemon, acting_as, needs_root, wait_for
from records import record

TOKEN = "0123456789abcdef0123"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
USER = 61001


def write_token(folder, text=TOKEN + "\n"):
    path = folder / "token"
    path.write_text(text)
    path.chmod(0o600)
    return path


def message(method, path, body="", length=None):
    """HTTP/1.1 requires a Host header, and newer libmicrohttpd insists on it."""
    size = f"Content-Length: {length or len(body)}\r\n" if body or length else ""
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{size}\r\n{body}".encode()


def exchange(peer, method, path, **options):
    peer.sendall(message(method, path, **options))
    response = http.client.HTTPResponse(peer, method=method)
    response.begin()
    return Answer(response)


def get_on(peer, path):
    return exchange(peer, "GET", path)


def run_daemon(folder, *flags):
    """For a daemon that must refuse to start, or --check."""
    (folder / "empty.conf").touch()
    command = [DAEMON, "--config", folder / "empty.conf", "--database", folder / "other/db"]
    for flag, value in ("--socket", folder / "other.sock"), ("--listen", "none"):
        if flag not in flags:
            command += [flag, value]
    return subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)


@pytest.fixture
def tls(folder):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost", "-addext",
                    "subjectAltName=DNS:localhost", "-keyout", folder / "key", "-out",
                    folder / "certificate"], check=True, capture_output=True)
    return ["--tls-certificate", folder / "certificate", "--tls-key", folder / "key"]


def test_errors_name_their_cause(daemon):
    deep = '{"tags":' + "[" * 5000 + "]" * 5000 + "}"
    for method, path, body, status, cause in [
        ("GET", "/v1/nope", None, 404, "/v1/nope"),
        ("GET", "/nope.js", None, 404, "/nope.js"),
        ("DELETE", "/v1/status", None, 405, "DELETE"),
        ("GET", "/v1/status?colour=1", None, 400, "colour"),
        ("GET", "/v1/status?format=xml", None, 400, "xml"),
        ("GET", "/metrics?format=csv", None, 400, "format"),
        ("GET", "/v1/jobs?app=a&app=b", None, 400, "twice"),
        ("GET", "/v1/jobs/%ff", None, 400, "UTF-8"),
        ("POST", "/v1/jobs/a%00b/start", None, 400, "NUL"),
        ("GET", "/v1/jobs?app=a%00b", None, 400, "NUL"),
        ("GET", "/v1/jobs?app=50%", None, 400, "%25"),
        ("GET", "/v1/jobs/%zz", None, 400, "%25"),
        ("GET", "/v1/jobs/" + "x" * 5000, None, 414, "4096"),
        ("POST", "/v1/jobs/1/start", "{", 400, "JSON"),
        ("POST", "/v1/jobs/1/start", deep, 400, "nested"),
        ("POST", "/v1/jobs/1/start", " " * (2 << 20), 413, "64 KiB"),
        ("POST", "/v1/jobs/1/start", iter([b" " * 50000] * 3), 413, "64 KiB"),
        ("POST", "/v1/pause", '{"fro": "1s"}', 400, "fro"),
        ("POST", "/v1/pause", '{"for": "soon"}', 400, "soon"),
        ("POST", "/v1/pause", '{"for": 0}', 400, "more than 0"),
        ("PUT", "/v1/bandwidth", "{}", 400, "nodes"),
    ]:
        answer = daemon.request(method, path, body)
        assert (answer.status, list(answer.json)) == (status, ["error"]), path
        assert cause in answer.json["error"], path
    assert daemon.request("POST", "/v1/bandwidth").headers["Allow"] == "GET, HEAD, PUT"
    assert daemon.request("GET", "/v1/status", headers={"X": "x" * 20000}).status == 431
    assert daemon.get("/v1/jobs")["jobs"] == []
    assert not daemon.get("/v1/status")["paused"]


def test_a_huge_body_is_refused_before_it_is_sent(daemon):
    with daemon.connect() as peer:
        answer = exchange(peer, "POST", "/v1/import", length=9000000000)
    assert answer.status == 413


def test_head_and_plain_curl(daemon):
    with daemon.connect() as peer:
        head = exchange(peer, "HEAD", "/v1/topology")
        whole = get_on(peer, "/v1/topology")
    assert int(head.headers["Content-Length"]) == len(whole.text.encode())
    assert whole.text.endswith("}\n") and whole.text.count("\n") == 1
    assert whole.headers["X-Content-Type-Options"] == "nosniff"
    assert "default-src 'none'" in daemon.request("GET", "/").headers["Content-Security-Policy"]

    done = subprocess.run(["curl", "-sf", "--unix-socket", daemon.socket, "-d", '{"app": "a+b&c"}',
                           "http://localhost/v1/jobs/1/start"], capture_output=True, check=True)
    assert json.loads(done.stdout)["app"] == "a+b&c"


def test_no_answer_outlives_a_change(start_daemon):
    daemon = start_daemon("--interval", "60s")
    for paused, route in (True, "/v1/pause"), (False, "/v1/resume"):
        assert daemon.get("/v1/status")["paused"] != paused
        assert daemon.call("POST", route)["paused"] == paused
    assert daemon.request("GET", "/v1/bandwidth").status == 404
    for speed in 100, 200:
        daemon.call("PUT", "/v1/bandwidth",
                    {"nodes": [{"kind": "numa", "number": 0}], "bandwidth_mb_s": [[speed]]})
        assert daemon.get("/v1/bandwidth")["bandwidth_mb_s"] == [[speed]]
    [row] = csv.DictReader(io.StringIO(daemon.request("GET", "/v1/bandwidth?format=csv").text))
    assert (float(row["bandwidth_mb_s"]), row["latency_us"]) == (200, "")


def test_a_table_has_the_next_page_in_a_header(daemon):
    for job in "123":
        daemon.start_job(job)
    first = daemon.request("GET", "/v1/jobs?limit=2&format=csv")
    rest = daemon.request("GET", f"/v1/jobs?format=csv&after={first.headers['Coretally-Next']}")
    assert [row["id"] for page in (first, rest)
            for row in csv.DictReader(io.StringIO(page.text))] == ["3", "2", "1"]
    assert "Coretally-Next" not in rest.headers


def test_the_host_header_must_be_ours(start_daemon):
    daemon = start_daemon("--allowed-hosts", "proxy.example, other.example")
    for host, status in [("localhost:7311", 200), ("LOCALHOST.", 200), ("127.0.0.1:1", 200),
                         ("[::1]:7311", 200), (socket.gethostname(), 200), ("other.example", 200),
                         ("rebound.example", 403), ("localhost.rebound.example", 403),
                         ("127.0.0.1.rebound.example", 403)]:
        answer = daemon.request("GET", "/v1/jobs", tcp=True, headers={"Host": host})
        assert answer.status == status, host
    assert daemon.request("GET", "/v1/jobs", headers={"Host": "any.example"}).status == 200


@needs_root
def test_a_peer_that_has_closed_is_nobody(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    with daemon.connect(tcp=True, uid=USER) as peer:
        peer.sendall(b"GET /v1/node HTTP/1.0\r\n\r\n")
        peer.shutdown(socket.SHUT_WR)
        daemon.process.send_signal(signal.SIGCONT)
        assert peer.recv(100).split()[1] == b"401"


@needs_root
@pytest.mark.parametrize("listen, address", [("[::1]:0", "::1"),
                                             ("127.0.0.1:0", "::ffff:127.0.0.1")])
def test_callers_are_known_on_ipv6(start_daemon, listen, address):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    daemon = start_daemon("--listen", listen)
    for uid, status in (None, 200), (USER, 403):
        with acting_as(uid):
            peer = socket.create_connection((address, daemon.port), 30)
        with peer:
            assert get_on(peer, "/v1/node").status == status


@needs_root
def test_the_admin_group(start_daemon):
    daemon = start_daemon("--admin-group", USER + 1)
    spool = (daemon.folder / "sock.spool").stat()
    assert (spool.st_gid, spool.st_mode & 0o777) == (USER + 1, 0o770)
    assert daemon.request("POST", "/v1/resume", uid=USER).status == 403
    assert daemon.request("POST", "/v1/resume", uid=USER + 1).status == 200
    groups = os.getgroups()
    os.setgroups([USER + 1])
    try:
        assert daemon.request("POST", "/v1/resume", uid=USER).status == 200
    finally:
        os.setgroups(groups)

    member = pwd.getpwnam("nobody")
    daemon = start_daemon("--admin-group", member.pw_gid)
    assert daemon.request("GET", "/v1/node", tcp=True, uid=member.pw_uid).status == 200
    assert daemon.request("GET", "/v1/node", tcp=True, uid=USER).status == 403
    for lines in (1, 100000):
        assert daemon.request("POST", "/v1/import", "\n" * lines, uid=USER).status == 403
        body = "\n" * lines + json.dumps(record(f"j{lines}", "a", 1))
        assert daemon.call("POST", "/v1/import", body, uid=member.pw_uid)["added"] == 1


@needs_root
def test_a_reload_changes_the_rules_of_open_connections(start_daemon, folder):
    token = write_token(folder)
    daemon = start_daemon(config=f"reader-users = {USER}\ntoken-file = {token}\n")
    with daemon.connect(uid=USER) as peer:
        assert get_on(peer, "/v1/node").status == 200
        write_token(folder, "\ufeffanother-token\r\n")
        daemon.config.write_text(f"token-file = {token}\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: get_on(peer, "/v1/node").status == 403)
    for given, status in [(TOKEN, 401), ("another-token", 200), ("another-toke", 401),
                          ("another-tokenanother-token", 401), ("", 401)]:
        answer = daemon.request("GET", "/v1/node", tcp=True, uid=USER,
                                headers={"Authorization": f"bearer {given}"})
        assert answer.status == status, given


@needs_root
def test_slow_and_idle_clients_delay_nobody_and_are_dropped(daemon):
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(daemon.connect(tcp=i % 2, uid=USER)) for i in range(28)]
        for peer, text in zip(stalled, [b"", b"GET /v1/sta", b"GET / HTTP/1.1\r\nHost: l"] * 10):
            peer.sendall(text)
        for tcp in False, True, False, True:
            peer = stack.enter_context(daemon.connect(tcp, USER))
            assert get_on(peer, "/v1/status").status == 200
            peer.sendall(message("GET", "/v1/openapi.json") * 500)

        refusal = daemon.request("GET", "/v1/status", uid=USER)
        assert refusal.status == 429 and "connections" in refusal.json["error"]
        daemon.start_job("1")
        assert 'job_id="1"' in daemon.request("GET", "/metrics", tcp=True).text
        assert daemon.get("/v1/status", uid=USER + 1)
        stalled += [stack.enter_context(daemon.connect(uid=USER)) for _ in range(100)]
        assert daemon.end_job("1")["state"] == "finished"
        assert all(peer.recv(1) == b"" for peer in stalled)

    def is_let_in():
        with contextlib.suppress(ConnectionError):
            return daemon.request("GET", "/v1/status", uid=USER).status == 200
    wait_for(is_let_in)


def test_requests_in_one_packet_are_answered_in_order(daemon):
    requests = [message("POST", f"/v1/jobs/{job}/start", "{}") + message("GET", f"/v1/jobs/{job}")
                for job in "abc"]
    with daemon.connect() as peer:
        peer.sendall(b"".join(requests) + b"GET /nowhere HTTP/1.0\r\n\r\n")
        text = peer.makefile().read()
    assert re.findall(r'{"id":"(\w)"|HTTP/1.. (4)04', text) == [
        *((job, "") for job in "aabbcc"), ("", "4")]


@needs_root
@pytest.mark.parametrize("flags", [[], ["--admin-group", USER + 1]])
def test_a_client_that_has_no_more_to_say_is_answered(start_daemon, flags):
    """As from `printf ... | nc -N -U`, which ends its half of the connection at once."""
    daemon = start_daemon(*flags)
    for request in (b'POST /v1/jobs/j/start HTTP/1.0\r\nContent-Length: 12\r\n\r\n{"app": "a"}',
                    message("GET", "/v1/jobs/j")):
        with daemon.connect(uid=USER) as peer:
            peer.sendall(request)
            peer.shutdown(socket.SHUT_WR)
            assert '"app":"a"' in peer.makefile().read()


def test_a_client_that_hangs_up_midway_is_let_go(daemon):
    with daemon.connect(tcp=True) as peer:
        peer.sendall(message("GET", "/v1/status"))
        answer = http.client.HTTPResponse(peer)
        answer.begin()
        answer.read()
        peer.send(b"GET /v1/sta", socket.MSG_MORE)
        peer.shutdown(socket.SHUT_WR)
        assert peer.recv(1) == b""


def test_it_stops_cleanly_with_requests_in_hand(daemon):
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(daemon.connect()) for _ in range(20)]
        for job, peer in enumerate(peers):
            peer.sendall(message("POST", f"/v1/jobs/{job}/start") * 50)
        assert peers[0].recv(100).startswith(b"HTTP/1.1 20")
        daemon.stop()
    assert ("0",) in daemon.sql("SELECT job_id FROM runs")


@needs_root
def test_unread_answers_are_bounded(daemon):
    run = {"uid": USER, "start": "2020-01-01", "runtime_s": 1, "tags": {"t": "x" * 50000}}
    daemon.call("POST", "/v1/import",
                "\n".join(json.dumps({"id": str(job), **run}) for job in range(100)))
    with daemon.connect(uid=USER) as peer:
        peer.sendall(b"GET /v1/export HTTP/1.0\r\n\r\n")
        assert peer.recv(100).split()[1] == b"200"
        assert daemon.request("GET", "/v1/export", uid=USER).status == 429
        assert daemon.get("/v1/status", uid=USER)
    wait_for(lambda: daemon.request("GET", "/v1/export", uid=USER).status == 200)


def test_only_a_stale_socket_is_replaced(daemon, folder):
    assert daemon.socket.stat().st_mode & 0o777 == 0o666
    assert "already listening" in run_daemon(folder, "--socket", daemon.socket).stderr
    assert "in use" in run_daemon(folder, "--listen", f"127.0.0.1:{daemon.port}").stderr
    assert daemon.get("/v1/status")

    (folder / "notes").write_text("mine")
    assert "not a socket" in run_daemon(folder, "--socket", folder / "notes").stderr
    assert (folder / "notes").read_text() == "mine"

    daemon.kill()
    assert daemon.socket.exists()
    assert daemon.start().get("/v1/status")


def test_socket_activation(folder):
    launcher = folder / "launch"
    daemon = Daemon(folder)
    launcher.write_text(f"""#!{sys.executable}
import os, socket, sys
unix = socket.socket(socket.AF_UNIX)
unix.bind("{daemon.socket}")
unix.listen()
tcp = socket.create_server(("127.0.0.1", 0))
assert (unix.fileno(), tcp.fileno()) == (3, 4)
unix.set_inheritable(True)
tcp.set_inheritable(True)
print(f"passed {{tcp.getsockname()[1]}}.", file=sys.stderr, flush=True)
os.environ.update(LISTEN_FDS="2", LISTEN_PID=str(os.getpid()))
os.execv("{DAEMON}", sys.argv)
""")
    launcher.chmod(0o755)
    daemon.program = launcher
    try:
        daemon.start()
        assert f"passed {daemon.port}." in daemon.log
        assert daemon.get("/v1/status") and daemon.get("/v1/status", tcp=True)
    finally:
        daemon.stop()
    assert daemon.socket.exists()


def test_beyond_loopback_needs_a_token_and_tls(folder, tls):
    token = ["--token-file", write_token(folder)]

    def complaint(*flags):
        done = run_daemon(folder, "--check", *flags)
        return done.stderr if done.returncode else None

    for address in "0.0.0.0:7311", ":7311", "[::]:7311", "192.0.2.1:7311":
        for flags in [], token, tls:
            assert "beyond loopback" in complaint("--listen", address, *flags)
        assert complaint("--listen", address, *token, *tls) is None
    assert "together" in complaint(*tls[:2])
    assert "PEM" in complaint(*tls[:3], token[1])
    assert "no-such-user" in complaint("--admin-users", "root,no-such-user")
    write_token(folder, "short")
    assert "16 characters" in complaint("--listen", ":7311", *token, *tls)
    write_token(folder, "\n")
    assert "one word" in complaint(*token)
    write_token(folder).chmod(0o644)
    assert "chmod" in complaint(*token)


@needs_root
def test_tls(start_daemon, folder, tls):
    daemon = start_daemon("--token-file", write_token(folder), *tls)
    assert daemon.url.startswith("https://")
    context = ssl.create_default_context(cafile=folder / "certificate")
    for headers, status in ({}, 403), ({**BEARER, "Host": "n01.example"}, 200):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = context.wrap_socket(daemon.connect(tcp=True, uid=USER),
                                                  server_hostname="localhost")
            connection.request("GET", "/v1/node", headers=headers)
            assert connection.getresponse().status == status
    assert daemon.get("/v1/status")


def leave_the_network():
    clone_newnet = 0x40000000
    assert ctypes.CDLL(None).unshare(clone_newnet) == 0


@needs_root
def test_another_host_has_no_uid(start_daemon, folder, tls):
    """The daemon and its client each have a network namespace, joined to nothing but the other."""
    link = "ip link add near type veth peer name far"
    if subprocess.run(["unshare", "--net", *link.split()], capture_output=True).returncode:
        pytest.skip("this machine cannot join two network namespaces")
    daemon = start_daemon("--listen", "0.0.0.0:0", "--token-file", write_token(folder), *tls,
                          preexec_fn=leave_the_network)
    done = subprocess.run(["unshare", "--net", "sh", "-ec", f"""
        {link} netns {daemon.process.pid}
        ip address add 192.0.2.2/24 dev near
        ip link set near up
        nsenter -t {daemon.process.pid} -n sh -ec '
            ip address add 192.0.2.1/24 dev far; ip link set far up'
        ask() {{
            path=$1; shift
            curl -s -m 30 --noproxy '*' -o /dev/null -w '%{{http_code}} ' "$@" \\
                --cacert {folder}/certificate --connect-to ::192.0.2.1: \\
                https://localhost:{daemon.port}$path
        }}
        ask /; ask /v1/jobs; ask /metrics
        ask /v1/node --oauth2-bearer {TOKEN}; ask /v1/resume --oauth2-bearer {TOKEN} -d ''
        """], capture_output=True, text=True)
    assert done.stdout.split() == ["200", "401", "401", "200", "403"], done.stderr
