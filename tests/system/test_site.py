"""How runs reach a site: the sender, the cursor, and the versions of a running run."""
import http.server
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import ROOT, coretally, needs_root, wait_for
from sites import NODE_TOKEN, make_certificate, node_runs, own_runs, sending, write_secret

pytestmark = needs_root
START_S = 1_798_000_000


@pytest.fixture
def site(start_site):
    return start_site()


@pytest.fixture
def node(site, start_daemon):
    return start_daemon(config=site.settings, script={})


def run_job(node, job, **fields):
    node.start_job(job, app="solver", **fields)
    node.end_job_for_good(job, exit_code=0)


def send(node, *flags, **options):
    return json.loads(node.client("send", "--once", "--json", *flags, **options).stdout)


def version(state, runtime_s, cursor, start_s=0, job="7", **more):
    return {"id": job, "app": "solver", "uid": 1000, "state": state, "cursor": cursor, "serial": 1,
            "start": str(START_S + start_s), "runtime_s": runtime_s, "cpu_s": runtime_s, **more}


def post_as(site, names, run=None, through=0):
    query = urlencode({key: names.get(key, "") for key in ("host", "daemon_id", "secret")})
    return site.send("POST", f"/v1/import?{query}&through={through}", f"Bearer {NODE_TOKEN}",
                     run and json.dumps(run))


def figures(run):
    return run["state"], run["cpu_s"], run["merged_nodes"]


def test_starts_and_ends_wake_the_sender(site, start_daemon):
    """Its own timer is too slow to help here."""
    node = start_daemon("--send-interval", "1h", config=site.settings, script={})
    with sending(node):
        wait_for(lambda: site.sql("SELECT * FROM site_nodes"), 60)
        node.start_job("1", app="solver", cpus="0")
        wait_for(lambda: site.job("1"), 60)
        assert site.get("/v1/apps")["apps"] == []
        assert "when the run ends" in site.get("/v1/jobs/1/cpus")["reason"]
        node.wait_ticks(3)
        node.end_job("1", exit_code=3)
        wait_for(lambda: site.job("1")["state"] == "finished", 60)
        assert "runs go to https://" in node.client("doctor").stdout
    sent, kept = (json.loads(each.request("GET", "/v1/export").text) for each in (node, site))
    assert {**sent, "cursor": 0} == {**kept, "cursor": 0}
    assert site.get("/v1/apps/solver")["runs"] == 1


def test_an_idle_sender_sleeps_and_one_without_a_site_ends(site, node):
    with sending(node) as sender:
        def is_polling():
            return "poll" in Path(f"/proc/{sender.pid}/wchan").read_text()

        def switches():
            return Path(f"/proc/{sender.pid}/status").read_text().split("\nvoluntary")[1]

        wait_for(lambda: Path(f"{node.socket}.sent").exists() and is_polling(), 60)
        before = switches()
        node.wait_ticks(15)
        assert switches() == before
        node.config.write_text("")
        node.process.send_signal(signal.SIGHUP)
        assert sender.wait(60) == 0
    run_job(node, "1")
    assert not list(node.folder.glob("sock.sen*"))


def test_running_runs_are_sent_again_and_again(site, start_daemon):
    node = start_daemon("--send-interval", "1s", config=site.settings, script={})
    node.start_job("1", cpus="0")
    with sending(node):
        first = wait_for(lambda: site.job("1"), 60)
        wait_for(lambda: site.job("1")["runtime_s"] > first["runtime_s"], 60)
    assert node_runs(site) == own_runs(node)


def test_a_site_gets_back_what_it_has_lost(site, start_daemon, folder):
    node = start_daemon("--send-interval", "1s", config=site.settings, script={})
    run_job(node, "1")
    send(node)
    site.client("backup", folder / "backup.db")
    run_job(node, "2")
    node.start_job("3")
    with sending(node):
        wait_for(lambda: node_runs(site) == own_runs(node), 60)
        for backup in folder / "backup.db", None:
            site.stop()
            shutil.rmtree(site.database.parent)
            site.database.parent.mkdir()
            if backup:
                shutil.copy(backup, site.database)
            site.start()
            wait_for(lambda: node_runs(site) == own_runs(node), 60)
    assert len(node_runs(site)) == 3


def test_a_node_that_is_behind_its_site_starts_again(site, node):
    """As when its clock was once far ahead, and it has lost its database since."""
    assert post_as(site, node.get("/v1/sender"), through=2**62).json["cursor"] == 2**62
    for job in "1", "2":
        run_job(node, job)
        assert send(node)["sent"] == 1


@pytest.mark.parametrize("secret", ["", "a-guess"])
def test_a_node_cannot_replace_anothers_runs(site, node, secret):
    run_job(node, "1")
    node.start_job("2")
    send(node)
    sent = node_runs(site)
    other = {**node.get("/v1/sender"), "secret": secret}
    for state in "ended", "running":
        run = json.loads(node.request("GET", f"/v1/export?local={state}").text)
        post_as(site, other, {**run, "exit_code": 9, "cursor": 2**61})
        post_as(site, other, {**run, "exit_code": 9, "state": "lost", "cursor": None})
        assert node_runs(site) == sent
    # Under a real run's serial it only adds one more.
    assert post_as(site, other, {**run, "id": "3"}).json["added"] == 1
    node.end_job_for_good("2", exit_code=0)
    cursor = node.get("/v1/sender")["cursor"]
    assert post_as(site, other, through=cursor).status == 200
    assert send(node) == {"sent": 1, "refused": 0} and site.job("2")["exit_code"] == 0


def test_a_node_with_another_database_or_secret_goes_on(site, node, folder):
    node.client("backup", folder / "backup.db")

    def wipe():
        shutil.rmtree(node.database.parent)
        node.database.parent.mkdir()

    def restore():
        wipe()
        shutil.copy(folder / "backup.db", node.database)

    def upgrade_an_old_backup():
        with sqlite3.connect(node.database) as db:
            db.execute("UPDATE identity SET secret = 'new'")
        db.close()

    for job, change in enumerate([restore, wipe, upgrade_an_old_backup, None]):
        run_job(node, str(job))
        assert send(node)["refused"] == 0
        if change:
            node.stop()
            change()
            node.start()
    assert sorted(row[1] for row in node_runs(site)) == ["0", "1", "2", "3"]


def test_only_an_admin_replaces_what_came_by_hand(site):
    first, later = (version("finished", runtime_s, cursor, host="n1", daemon_id="id-n1")
                    for runtime_s, cursor in [(5, 1), (9, 2)])
    site.call("POST", "/v1/import", first)
    assert site.post("n1", [{**first, "cpu_s": 1}]).json["unchanged"] == 1
    assert "an admin can import" in site.post("n1", [later]).json["error"]
    assert site.job("7")["cpu_s"] == 5
    site.call("POST", "/v1/import", later)
    assert site.post("n1", [later]).json["unchanged"] == 1 and site.job("7")["cpu_s"] == 9


def test_a_bad_run_holds_up_no_other(site, node):
    for job in range(6):
        run_job(node, str(job), cpus="0")
    node.call("POST", "/v1/import", version("finished", 5, 1, job="foreign", host="elsewhere"))
    node.stop()
    with sqlite3.connect(node.database) as db:
        db.execute("UPDATE runs SET cpu_s = -1 WHERE job_id = '1'")
        db.execute("UPDATE runs SET host = 'former-name' WHERE job_id = '4'")
        db.execute("REPLACE INTO run_parts SELECT key, 'per_cpu', '[]', '?' FROM runs "
                   "WHERE job_id = '2'")
    db.close()
    done = node.start().client("send", "--once", check=False)
    assert done.returncode == 1 and "job 1" in done.stderr and "job 4" in done.stderr
    assert [row[1] for row in node_runs(site)] == ["0", "2", "3", "5"]
    assert "could not be read" in site.job("2")["limits"]
    assert send(node) == {"sent": 0, "refused": 0}
    assert send(node, "--again", check=False) == {"sent": 4, "refused": 2}


@pytest.mark.parametrize("status, answer", [(400, {"error": "no"}), (503, {"error": "no"}),
                                            (200, {}), (200, {"cursor": 0})])
def test_a_broken_site_is_not_taken_for_bad_runs(site, start_daemon, status, answer):
    class Broken(http.server.BaseHTTPRequestHandler):
        greeted = False

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps(answer if Broken.greeted else {"cursor": 0}).encode()
            self.send_response(status if Broken.greeted else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            Broken.greeted = True

    with site.imitation(Broken) as settings:
        node = start_daemon(config=settings, script={})
        run_job(node, "1")
        done = node.client("send", "--once", check=False)
    assert done.returncode == 1 and "passed over" not in done.stderr


def test_a_token_stands_in_for_munge(site, start_daemon, folder):
    site.munge.stop()
    node = start_daemon(config=site.settings, script={})
    run_job(node, "1")
    assert "Start munged, or use a token" in node.client("send", "--once", check=False).stderr
    node.flags += ["--node-token-file", write_secret(folder / "token", NODE_TOKEN)]
    assert send(node.restart())["sent"] == 1


def test_a_site_with_another_certificate_is_told_nothing(site, folder):
    make_certificate(folder)
    (folder / "login.conf").write_text(f"site = https://localhost:{site.port}\n")
    done = coretally("jobs", "--site", check=False,
                     env={**os.environ, "CORETALLY_CONFIG": folder / "login.conf"})
    assert done.returncode == 1 and "site.pem" in done.stderr


def test_the_cursor_passes_no_gap(site):
    assert [site.post("n1", [], after, through).json["cursor"] for after, through in
            [(5, 9), (0, 5), (7, 9), (3, 8), (0, 2), (8, 20)]] == [0, 5, 5, 8, 2, 2]
    assert site.post("n1", [{"id": "no-start"}], 2, 30).status == 400
    assert [site.post(host, []).json["cursor"] for host in ("n1", "n2")] == [2, 0]


def test_only_a_later_version_replaces_a_run(site):
    # It ends, goes on to a further step, ends again, and then gets its exit code.
    history = [version("running", 10, 0), version("running", 70, 0), version("running", 90, 50),
               version("finished", 80, 100), version("running", 130, 100),
               version("finished", 140, 200), version("finished", 140, 201, exit_code=1)]
    chance = random.Random(1)
    for trial in range(6):
        latest = -1
        for index in chance.choices(range(len(history)), k=8):
            site.post("n1", [{**history[index], "id": str(trial), "serial": trial + 1}])
            latest = max(latest, index)
            run = site.job(str(trial))
            assert [run[key] for key in ("state", "runtime_s", "exit_code")] == [
                history[latest].get(key) for key in ("state", "runtime_s", "exit_code")]
    assert len(node_runs(site)) == 6


def test_a_running_run_may_change_its_id_and_start(site):
    site.post("n1", [version("running", 10, 0)])
    site.post("n1", [version("finished", 50, 9, start_s=-3, job="7.server")])
    assert [row[1:4:2] for row in node_runs(site)] == [("7.server", "finished")]


def test_a_run_that_a_late_hook_changes_stays_one(site):
    # Its cgroup had PBS's short id, and only the epilog has the whole one.
    site.post("n1", [version("finished", 50, 9, job="7.server")])
    site.post("n2", [version("finished", 50, 9)])
    site.post("n2", [version("finished", 50, 10, job="7.server")])
    # Its cgroup came and went unseen, and then its hooks were read from the spool.
    site.post("n3", [version("lost", 0, 9, job="8", start_s=5)])
    site.post("n3", [version("finished", 2, 10, job="8")])
    assert {run["id"]: figures(run) for run in site.get("/v1/jobs")["jobs"]} == {
        "7.server": ("finished", 100, 2), "8": ("finished", 2, None)}
    assert site.get("/v1/report")["total"]["runs"] == 2
    site.client("prune", "--before", START_S + 100, "--runs")
    assert site.sql("SELECT * FROM site_runs") == []


def test_a_running_job_merges_and_a_requeued_one_does_not(site):
    for host in "n1", "n2":
        site.post(host, [version("running", 10, 0)])
    assert figures(site.job("7")) == ("running", 20, 2)
    # n3 has one short step, later than anything that the others have reported yet.
    site.post("n3", [version("finished", 5, 9, start_s=200)])
    site.post("n1", [version("running", 300, 0)])
    assert figures(site.job("7")) == ("running", 315, 3) and site.job("7")["run"] == 1
    # n1 has died, and the job starts again elsewhere.
    site.post("n4", [version("running", 1, 0, start_s=700)])
    assert [figures(run) for run in site.get("/v1/jobs")["jobs"]] == [("running", 1, None),
                                                                      ("running", 315, 3)]


def test_wide_jobs_follow_their_nodes_and_silent_ones_are_lost(start_site):
    site = start_site("--node-timeout", "1s", "--role", "both")
    site.start_job("local")

    def kept_up(job):
        """Asking for a local job's series has the samples flushed, which the upkeep follows."""
        site.get("/v1/jobs/local/series")
        return figures(site.job(job))

    hosts = [f"n{index}" for index in range(12)]
    for runtime_s in 10, 20:
        for host in hosts:
            site.post(host, [version("running", runtime_s, 0)])
    site.post("alone", [version("running", 10, 0, job="8")])
    wait_for(lambda: kept_up("7") == ("lost", 240, 12), 60)
    wait_for(lambda: kept_up("8")[0] == "lost", 60)
    assert "stopped reporting" in site.job("8")["reason"]
    assert [site.get("/v1/apps/solver")[key] for key in ("runs", "running", "lost")] == [0, 0, 2]

    site.flags += ["--node-timeout", "1h"]
    site.restart()
    site.post("alone", [version("running", 10, 0, job="8")])
    assert site.job("8")["state"] == "lost"
    site.post("alone", [version("running", 900, 0, job="8")])
    for state, cursor in ("running", 0), ("finished", 5):
        for host in hosts:
            site.post(host, [version(state, 1000, cursor)])
    assert figures(site.job("7")) == ("finished", 12000, 12)
    assert "stopped reporting" not in site.job("7")["reason"]
    assert [site.get("/v1/apps/solver")[key] for key in ("runs", "running", "lost")] == [1, 0, 0]
    assert site.job("8")["state"] == "running"


def test_a_site_measures_nothing(start_site, root):
    (root / "slurm/uid_0/job_5").mkdir(parents=True)
    site, both = (start_site("--cgroup-root", root, "--role", role) for role in ("site", "both"))
    wait_for(lambda: both.job("5"))
    assert site.get("/v1/jobs")["jobs"] == [] and both.post("n1", []).status == 200
    assert "role = both" in site.request("POST", "/v1/jobs/1/start").json["error"]
    held = subprocess.check_output(["ls", "-l", f"/proc/{site.process.pid}/fd"], text=True)
    assert "perf_event" not in held and "bpf" not in held
    assert "Not measured" not in site.client("doctor").stdout


def test_lines_of_release_0_1_0_still_import(site):
    answers = dict(map(json.loads,
                       (ROOT / "tests/system/release_0_1_0.jsonl").read_text().splitlines()))
    runs = answers["/v1/export"]
    lines = "".join(json.dumps(run) + "\n" for run in runs)
    for added in len(runs), 0:
        counts = json.loads(site.client("import", "-", "--json", input=lines).stdout)
        assert (counts["added"], counts["updated"]) == (added, 0)
    assert site.job("4711")["cpu_s"] == pytest.approx(answers["/v1/jobs/4711"]["cpu_s"])
    # Once that node is upgraded, it sends the same runs itself.
    own = [run for run in runs if run["host"] == "node-of-0-1-0"]
    path = f"/v1/import?host=node-of-0-1-0&daemon_id={own[0]['daemon_id']}"
    answer = site.send("POST", path, f"Bearer {NODE_TOKEN}", "\n".join(map(json.dumps, own)))
    assert answer.json["unchanged"] == len(own)
