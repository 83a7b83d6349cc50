"""One job across nodes: coretally job --nodes, export and import."""
import contextlib
import csv
import http.server
import io
import json
import selectors
import socket
import subprocess
import threading

import pytest

from harness import CLIENT, coretally, wait_for
from records import import_records

TOKEN = "a-token-for-the-tests-0123456789"


def node_run(index, **changes):
    return {"id": "7", "host": f"n{index}", "uid": 1000, "app": "lmp", "state": "finished",
            "start": "2027-01-02T09:00:00Z", "runtime_s": 100, "cpus": "0-3", "cpu_s": 100 + index,
            "counters": {"cycles": 10**12 + index, "instructions": 3 * 10**9 * (index + 1)},
            "energy_j": {"package": 1000 + index / 4}, **changes}


@contextlib.contextmanager
def nodes_serving(runs):
    """Serves each run on a loopback port of its own. Gives their names and the headers seen."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            body = json.dumps(self.server.run or {"error": "no such job"}).encode()
            self.send_response(200 if self.server.run else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def serve():
        while not done.is_set():
            for key, _ in selector.select(0.05):
                key.fileobj.handle_request()

    done = threading.Event()
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        names = []
        for run in runs:
            server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
            server.run = run
            selector.register(server, selectors.EVENT_READ)
            names.append(f"127.0.0.1:{server.server_port}")
        thread = threading.Thread(target=serve)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield names, seen


def merged(names, *flags, **options):
    done = coretally("job", "7", "--json", "--nodes", ",".join(names), *flags, **options)
    return json.loads(done.stdout)


def test_256_nodes_merge_exactly():
    runs = [node_run(i) for i in range(256)]
    with nodes_serving(runs) as (names, seen):
        job = merged(names, "--timeout", "60s",
                     env={"CORETALLY_TOKEN": TOKEN, "all_proxy": "http://127.0.0.1:1"})
        text = coretally("job", "7", "--timeout", "60s", "--nodes", ",".join(names)).stdout
    sums = {name: sum(run["counters"][name] for run in runs) for name in runs[0]["counters"]}
    assert job["counters"] == sums
    assert job["metrics"]["ipc"] == pytest.approx(sums["instructions"] / sums["cycles"], 1e-12)
    assert job["cpu_s"] == sum(run["cpu_s"] for run in runs)
    assert job["energy_j"]["package"] == sum(run["energy_j"]["package"] for run in runs)
    assert job["node_imbalance"] == pytest.approx(355 / 227.5)
    assert (job["merged_nodes"], job["cpu_count"], job["runtime_s"]) == (256, 1024, 100)
    assert {node["host"] for node in job["per_node"]} == set(names)
    assert seen[0]["Authorization"] == f"Bearer {TOKEN}"
    assert "on 256 nodes" in text and names[255] in text and len(text.splitlines()) < 70


def test_dead_nodes_are_named():
    with nodes_serving([node_run(0), node_run(1)]) as (names, _), socket.socket() as closed, \
            socket.create_server(("127.0.0.1", 0)) as hung:
        closed.bind(("127.0.0.1", 0))
        dead = [f"127.0.0.1:{each.getsockname()[1]}" for each in (hung, closed)]
        done = coretally("job", "7", "--json", "--timeout", "2s", "--nodes",
                         ",".join(dead + names), check=False)
    job = json.loads(done.stdout)
    assert done.returncode == 1 and "2 of 4 nodes did not answer" in done.stderr
    assert job["cpu_s"] == 201
    assert job["unanswered"] == [{"node": dead[0], "reason": "no answer within 2 s"},
                                 {"node": dead[1], "reason": "cannot connect"}]


def test_only_the_latest_attempt_is_merged():
    runs = [node_run(0), node_run(1), node_run(2, start="2027-01-02T08:00:00Z"), None,
            node_run(3, uid=1001)]
    with nodes_serving(runs) as (names, _):
        job = merged(names)
    assert job["cpu_s"] == 201
    assert [each["node"] for each in job["without_job"]] == names[2:]


def test_a_counter_that_is_a_ratio_is_not_summed():
    with nodes_serving([node_run(i, counters={"rate": 0.5}) for i in range(2)]) as (names, _):
        assert merged(names)["counters"] == {"rate": None}


def test_a_site_divides_the_sums_of_a_ratios_operands(start_daemon, folder):
    operands = "page-faults,context-switches"
    (folder / "site.csv").write_text(f"CPU,*\nEVENT,rate,DERIVED_INFIX,N0/N1,{operands}\n"
                                     f"EVENT,share,DERIVED_INFIX,N0*N1/(N0+N1),{operands}\n")
    flags = "--definitions", folder / "site.csv", "--events", f"rate,share,{operands}"
    node, site, bare = start_daemon(*flags), start_daemon(*flags), start_daemon()
    import_records(node, [node_run(i, counters={"page-faults": 400 * i, "context-switches": 100})
                          for i in (1, 2)])
    exported = node.client("export").stdout
    for daemon, rate in (site, 6), (bare, None):
        daemon.client("import", "-", input=exported)
        for counters in daemon.job("7")["counters"], daemon.get("/v1/apps/lmp")["counters"]:
            assert counters.get("rate") == rate and counters["share"] > 160
    assert merged([f"127.0.0.1:{site.port}"])["counters"]["rate"] is None


def test_a_name_that_is_not_loopbacks_gets_tls():
    """127.1 leads to loopback, but only by way of the resolver."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        command = [CLIENT, "job", "7", "--nodes", f"127.1:{server.getsockname()[1]}"]
        assert "needs the site's token" in coretally(*command[1:], check=False, env={}).stderr
        with subprocess.Popen(command, env={"CORETALLY_TOKEN": TOKEN}) as client:
            with server.accept()[0] as peer:
                first = peer.recv(4096)
    assert client.returncode == 1 and first[:2] == b"\x16\x03" and TOKEN.encode() not in first


def test_real_daemons_over_tls(start_daemon, folder):
    key, certificate, token = folder / "key", folder / "certificate", folder / "token"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    token.write_text(TOKEN + "\n")
    token.chmod(0o600)
    daemons = [start_daemon("--tls-key", key, "--tls-certificate", certificate,
                            "--token-file", token) for _ in range(2)]
    for daemon in daemons:
        daemon.start_job("7", cpus="0")
    runs = [daemon.end_job("7") for daemon in daemons]
    names = [f"127.0.0.1:{daemon.port}" for daemon in daemons]
    job = merged(names, "--cacert", certificate, "--token-file", token)
    assert job["cpu_count"] == 2 and job["runtime_s"] == max(run["runtime_s"] for run in runs)
    for flags, env in (([names[0]], {"CORETALLY_TOKEN": "wrong"}),
                       ([f"localhost:{daemons[0].port}", "--token-file", token], {})):
        done = coretally("job", "7", "--cacert", certificate, "--nodes", *flags, env=env,
                         check=False)
        assert done.returncode == 1 and "Did not answer" in done.stderr


def lines(runs):
    return "".join(json.dumps(run) + "\n" for run in runs)


def imported(daemon, *files, **options):
    return json.loads(daemon.client("import", "--json", *files, **options).stdout)


def test_a_256_node_job_imports_as_one_run_and_once(daemon, folder):
    (folder / "a").write_bytes(b"\xef\xbb\xbf" + lines(
        node_run(i) for i in range(255)).replace("\n", "\r\n\r\n").encode())
    last = lines([node_run(255)])
    assert imported(daemon, folder / "a", "-", input=last)["added"] == 256
    before = daemon.get("/v1/jobs")
    assert [run["cpu_s"] for run in before["jobs"]] == [sum(range(100, 356))]
    assert imported(daemon, folder / "a", "-", input=last)["unchanged"] == 256
    assert daemon.get("/v1/jobs") == before
    assert "on 256 nodes" in daemon.client("job", "7").stdout


def test_daemons_on_one_host_import_as_they_merge(start_daemon):
    site, *nodes = [start_daemon(script={}) for _ in range(3)]
    for node in nodes:
        node.start_job("7", cpus="0")
    nodes[-1].wait_ticks(2)
    runs = [node.end_job("7") for node in nodes]
    exports = "".join(wait_for(lambda: node.client("export").stdout) for node in nodes)
    assert imported(site, "-", input=exports)["added"] == 2
    assert imported(site, "-", input=exports)["unchanged"] == 2
    alias = f"localhost:{nodes[0].port}"
    asked = merged([f"127.0.0.1:{node.port}" for node in nodes] + [alias], "--timeout", "60s")
    assert [each["node"] for each in asked["without_job"]] == [alias]
    stored, = site.get("/v1/jobs")["jobs"]
    for job in asked, stored:
        assert job["merged_nodes"] == 2
        assert job["counters"]["cycles"] == pytest.approx(
            sum(run["counters"]["cycles"] for run in runs), abs=2)
    for each in site.job("7")["per_node"]:
        assert site.get(f"/v1/jobs/7?host={each['daemon_id']}")["cpu_s"] == each["cpu_s"]
    assert "daemon_id" in site.request("GET", f"/v1/jobs/7?host={runs[0]['host']}").json["error"]


def test_a_bad_file_is_left_out_whole(daemon, folder):
    (folder / "bad").write_text(lines([node_run(0, id="a"), node_run(0, cpu_s="much")]))
    (folder / "good").write_text(lines([node_run(0, id="b")]))
    (folder / "cut").write_text(lines([node_run(0, id="c")]) + "\0" * 9)
    long = lines([node_run(0, id="d")]) + " " * (5 << 20) + lines([node_run(1, id="d")])
    (folder / "long").write_text(long)
    (folder / "long-bad").write_text(long.replace('"d"', '"e"') + "{")
    done = daemon.client("import", *(folder / name for name in (
        "bad", "none", "good", "cut", "long", "long-bad")), check=False)
    assert done.returncode == 1 and "bad: line 2: cpu_s" in done.stderr
    assert "none: No such file" in done.stderr
    assert "cut: line 2" in done.stderr and "long-bad: line 3" in done.stderr
    assert {run["id"]: run["cpu_s"] for run in daemon.get("/v1/jobs")["jobs"]} == {
        "b": 100, "d": 201}


def test_many_runs_go_in_batches_and_come_back_in_pages(daemon, folder):
    """Each page of CSV has its own columns, and one table must hold them all."""
    runs = [node_run(0, id=str(i), start=1_700_000_000 + 200 * i, name='a,"b"\n' + "c" * 300,
                     counters={"old" if i < 20 else "new" if i > 1080 else "cycles": i})
            for i in range(1100)]
    (folder / "runs").write_text(lines(runs))
    assert imported(daemon, folder / "runs")["added"] == 1100
    assert len(daemon.client("export").stdout.splitlines()) == 1100
    assert len(json.loads(daemon.client("jobs", "--json", "-n", "1050").stdout)["jobs"]) == 1050
    for command in ("export", "jobs"):
        table = list(csv.DictReader(io.StringIO(daemon.client(command, "--csv").stdout)))
        rows = {row["id"]: row for row in table}
        assert len(table) == len(rows) == 1100 and rows["5"]["name"] == runs[5]["name"]
        assert [(rows[i]["counters.old"], rows[i]["counters.new"]) for i in ("5", "1099")] == [
            ("5", ""), ("", "1099")]


def test_a_sites_cursor_outlives_its_database(start_daemon, folder):
    for job in "ab":
        site = start_daemon()
        import_records(site, [node_run(0, id=job)])
        exported = site.client("export", "--state", folder / "state", "-o", "-", cwd=folder)
        assert json.loads(exported.stdout)["id"] == job


def test_export_is_incremental_and_loses_nothing(start_daemon, folder):
    node, site = start_daemon(), start_daemon()
    state, output = folder / "state", folder / "runs"
    for job in "ab":
        node.start_job(job, cpus="0")
        node.end_job_for_good(job)
        assert node.client("export", "--state", state, "-o", "/dev/full", check=False).returncode
        node.client("export", "--state", state, "-o", output)
    assert [json.loads(line)["id"] for line in output.read_text().splitlines()] == ["a", "b"]
    assert node.client("export", "--state", state).stdout == ""
    for expected in (3, 0):
        table = node.client("export", "--csv", "--state", folder / "csv-state").stdout
        assert len(table.splitlines()) == expected
    assert imported(site, output)["added"] == 2
    assert site.job("a")["counters"] == node.job("a")["counters"]
    state.write_text("yesterday")
    assert "holds no cursor" in node.client("export", "--state", state, check=False).stderr
