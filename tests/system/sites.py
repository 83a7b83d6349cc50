"""A site, its nodes and a real munged, on loopback."""
import contextlib
import http.client
import http.server
import json
import os
import re
import socket
import ssl
import subprocess
import threading

from harness import CLIENT, Answer, Daemon, wait_for

NODE_TOKEN = "the-token-of-the-nodes-0123"
PROXY_TOKEN = "the-token-of-the-proxy-0123"


def write_secret(path, text):
    path.write_text(text)
    path.chmod(0o600)
    return path


def make_certificate(folder):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost", "-addext",
                    "subjectAltName=DNS:localhost", "-keyout", folder / "site.key", "-out",
                    folder / "site.pem"], check=True, capture_output=True)


class Munge:
    """A munged with a key of its own."""

    def __init__(self, folder):
        folder.mkdir()
        self.socket = folder / "sock"
        key = write_secret(folder / "key", os.urandom(64).hex())
        self.process = subprocess.Popen(
            ["/usr/sbin/munged", "--foreground", "--force", f"--key-file={key}",
             f"--socket={self.socket}", f"--pid-file={folder}/pid", f"--seed-file={folder}/seed",
             "--origin=127.0.0.1", "--group-update-time=-1"], stderr=subprocess.DEVNULL)
        wait_for((folder / "pid").exists, 60)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def encode(self, payload, uid, *options):
        return subprocess.check_output(["munge", "-S", self.socket, "-s", payload, *options],
                                       user=uid, text=True).strip()


class Site(Daemon):
    """Keeps its port across restarts."""

    def __init__(self, folder, munge, *flags):
        folder.mkdir()
        make_certificate(folder)
        self.munge = munge
        self.tls = ssl.create_default_context(cafile=folder / "site.pem")
        super().__init__(folder, "--role", "site", "--munge-socket", munge.socket,
                         "--tls-certificate", folder / "site.pem", "--tls-key", folder / "site.key",
                         "--node-token-file", write_secret(folder / "nodes", NODE_TOKEN),
                         "--interval", "1s", *flags)

    def start(self):
        super().start()
        self.flags += ["--listen", f"127.0.0.1:{self.port}"]
        return self

    def connect(self, tcp=False, uid=None):
        peer = super().connect(tcp, uid)
        if not tcp:
            return peer
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.tls.wrap_socket(peer, server_hostname="localhost")

    @property
    def settings(self):
        """What its nodes and login nodes have in their configuration."""
        return (f"site = https://localhost:{self.port}\nmunge-socket = {self.munge.socket}\n"
                f"site-certificate = {self.folder}/site.pem\n")

    def send(self, method, path, authorization, body=None, headers=(), uid=None):
        """Over TLS. `headers` are pairs, and may repeat a name."""
        body = (body or "").encode()
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = self.connect(True, uid)
            connection.putrequest(method, path)
            for name, value in (("Authorization", authorization), ("Content-Length", len(body)),
                                *headers):
                if value:
                    connection.putheader(name, value)
            connection.endheaders(body)
            return Answer(connection.getresponse())

    def nonce(self):
        challenge = self.send("GET", "/v1/status", "MUNGE").headers["WWW-Authenticate"]
        return re.match(r"MUNGE uid=\d+, nonce=(\w+)", challenge)[1]

    def credential(self, uid, method, path, *options, purpose="user"):
        return "MUNGE " + self.munge.encode(f"coretally {self.nonce()} {purpose} {method} {path}",
                                            uid, *options)

    def post(self, host, runs, after=0, through=0):
        """As that node, with the token."""
        lines = "".join(json.dumps({"host": host, **run}) + "\n" for run in runs)
        return self.send("POST", f"/v1/import?host={host}&daemon_id=id-{host}&after={after}"
                         f"&through={through}", f"Bearer {NODE_TOKEN}", lines)

    @contextlib.contextmanager
    def imitation(self, handler):
        """Serves with the site's certificate on another port, and gives the settings for that."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "site.pem", self.folder / "site.key")
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            try:
                yield self.settings.replace(f":{self.port}\n", f":{server.server_port}\n")
            finally:
                server.shutdown()


RUNS = ("SELECT daemon_id, job_id, start_us, state, coalesce(exit_code, -1), coalesce(outcome, '') "
        "FROM runs WHERE origin = ?")


def node_runs(site):
    return sorted(site.sql(RUNS, "imported"))


def own_runs(*nodes):
    return sorted(row for node in nodes for row in node.sql(RUNS, "local"))


@contextlib.contextmanager
def sending(node, *flags):
    """Runs the node's sender, whose log is then in node.folder / "send.log"."""
    with open(node.folder / "send.log", "w") as log:
        process = subprocess.Popen([CLIENT, "send", "--socket", node.socket, *flags], stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
