"""A cluster set up by the manual, under a real Slurm, and with a site and a link that fail."""
import fcntl
import json
import os
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import needs_root, scratch_folder, wait_for
from machine import CAN_RUN_BPF
from site_cluster import USERS, SiteCluster
from sites import node_runs, own_runs

pytestmark = needs_root


@pytest.fixture(scope="module")
def cluster():
    with scratch_folder() as folder, SiteCluster(folder, "--send-interval", "2s") as started:
        yield started


def await_delivery(cluster):
    """Until the site has each run of each node, once and in its latest state."""
    wait_for(lambda: node_runs(cluster.mgmt) == own_runs(*cluster.nodes), 180)


def test_a_user_on_the_login_node_sees_their_own_jobs(cluster):
    def shell(script, user="ada", **options):
        return cluster.login.shell(script, user, **options)

    def ask(command, user="ada"):
        return json.loads(shell(f"coretally {command} --json", user).stdout)

    def on_site(job):
        run = cluster.mgmt.job(job) or {}
        return run.get("state"), run.get("merged_nodes"), (run.get("cpu_s") or 0) > 0.25

    work = cluster.login.folder.parent / "work"
    with open(work / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        (work / "task").write_text("perl -e '1 while (times)[0] + (times)[1] < 0.1'\n"
                                   "flock -s gate true\n")
        wide = shell("sbatch --parsable -N3 -J wide --wrap 'srun sh task'").stdout.strip()
        wait_for(lambda: on_site(wide) == ("running", 3, True), 120)
        running = ask(f"job {wide}")
        assert [(each["host"], each["state"]) for each in running["per_node"]] == [
            ("n1", "running"), ("n2", "running"), ("n3", "running")]
        array = shell("sbatch --parsable --array=3-4 "
                      "--wrap 'sh task; exit $SLURM_ARRAY_TASK_ID'").stdout.strip()
        wait_for(lambda: all(cluster.mgmt.job(f"{array}_{task}") for task in (3, 4)), 120)
        assert ask(f"job {array}_3")["state"] == "running"
    secret = shell("sbatch --parsable -J secret --wrap true", "bo").stdout.strip()
    wait_for(lambda: not shell("squeue -h").stdout, 120)
    wait_for(lambda: [row[3] for row in own_runs(*cluster.nodes)] == ["finished"] * 6, 60)
    wait_for(lambda: sorted(code for node in cluster.nodes for code, in node.sql(
        "SELECT exit_code FROM runs WHERE exit_code")) == [3, 4], 60)
    await_delivery(cluster)

    ended = ask(f"job {wide}")
    assert [ended[key] for key in ("state", "outcome", "user", "name", "merged_nodes")] == [
        "finished", "completed", "ada", "wide", 3]
    assert ended["cpu_s"] == pytest.approx(sum(node.job(wide)["cpu_s"] for node in cluster.nodes))
    assert "n3" in shell(f"coretally job {wide}").stdout
    assert ask(f"job {wide} --series")["points"]
    for user in "ada", "bo":
        assert [row["key"] for row in ask("report --by user", user)["rows"]] == [user]
    assert ask(f"profile {wide}")["samples"] == sum(
        node.get(f"/v1/jobs/{wide}/profile")["samples"] for node in cluster.nodes)
    assert ask(f"job {array}_4")["exit_code"] == 4

    assert [run["user"] for run in ask("jobs")["jobs"]] == ["ada"] * 3
    assert [run["id"] for run in ask("jobs", "bo")["jobs"]] == [secret]
    for command in f"job {wide}", f"job {array}_4", f"threads {wide}", f"profile {wide}":
        assert "there is no job" in shell(f"coretally {command}", "bo", check=False).stderr
    assert "may read nothing" in cluster.nodes[0].shell("coretally jobs --site", check=False).stderr
    assert "https://mgmt:7311" in shell("coretally doctor").stdout
    status = Path(f"/proc/{cluster.nodes[0].sender.pid}/status").read_text()
    assert "Uid:\t62102\t62102\t62102" in status and "CapPrm:\t0000000000000000" in status


@pytest.mark.skipif(not CAN_RUN_BPF, reason="needs a kernel with BTF")
def test_a_brief_array_task_is_known_though_the_daemon_never_saw_its_cgroup(cluster):
    """It comes and goes while the daemon gets no CPU. The hooks may give up on such a daemon, so
    the test says their part too."""
    def shell(script):
        return cluster.login.shell(script, "bo").stdout.strip()

    node = cluster.nodes[0]
    job = shell("sbatch --parsable --hold -w n1 --array=5 -J brief --wrap 'exit 5'")
    node.start_job(job, uid=USERS["bo"], from_scheduler=True)
    node.process.send_signal(signal.SIGSTOP)
    try:
        shell(f"scontrol release {job}")
        wait_for(lambda: not shell("squeue -h"), 120)
    finally:
        node.process.send_signal(signal.SIGCONT)
    node.end_job(job, exit_code=5)
    await_delivery(cluster)
    run = json.loads(shell(f"coretally job {job}_5 --json"))
    assert (run["name"], run["exit_code"], run["run"]) == ("brief", 5, 1)


HOLD = """
import http.client, re, ssl, subprocess, time
tls, held = ssl.create_default_context(cafile="/etc/coretally/site.pem"), []

def ask(credential):
    held.append(http.client.HTTPSConnection("mgmt", 7311, context=tls))
    held[-1].request("GET", "/v1/status", headers={"Authorization": "MUNGE " + credential})
    return held[-1].getresponse()

nonce = re.search("nonce=([0-9a-f]+)", ask("").headers["WWW-Authenticate"])[1]
munge = ["munge", "-s", f"coretally {nonce} user GET /v1/status"]
print(*(ask(subprocess.check_output(munge, user=uid, text=True).strip()).status
        for uid in [62001] * 34 + [62002]))

# These never say whose they are. The site would keep them for longer than this waits.
for _ in range(33):
    ask("")
for _ in range(50):
    time.sleep(1)
    if ask(subprocess.check_output(munge, user=62002, text=True).strip()).status == 200:
        break
else:
    raise SystemExit("shut out by anonymous connections")
"""


def test_one_user_of_a_login_node_cannot_take_the_others_connections(cluster):
    statuses = cluster.login.shell(f"python3 -c {shlex.quote(HOLD)}").stdout.split()
    assert statuses[0] == statuses[-1] == "200" and statuses[-2] == "429"


def fail_and_recover(cluster, outage_s):
    def run_jobs(node, count):
        for _ in range(count):
            job = os.urandom(4).hex()
            node.start_job(job, cpus="0", tags={key: job * 25 for key in "abcdefgh"})
            node.end_job(job, exit_code=0)

    def link():
        return json.loads(cluster.login.shell("tc -s -j qdisc show dev mgmt").stdout)[0]

    victim = cluster.nodes[2]
    for node in cluster.nodes:
        node.start_job("throughout", cpus="1")
    await_delivery(cluster)
    cluster.mgmt.kill()
    end = time.monotonic() + outage_s
    run_jobs(victim, 20)
    while True:
        for node in cluster.nodes:
            run_jobs(node, 1)
        victim.wait_ticks(2 if outage_s < 60 else 20)
        if time.monotonic() > end:
            break
    for node in cluster.nodes:
        wait_for(lambda: "cannot reach the site" in node.client("doctor", check=False).stdout, 60)

    # The link's queue holds two packets. The others wait, so that what passes is the victim's.
    cluster.login.shell("tc qdisc add dev mgmt root tbf rate 500kbit burst 1600 limit 3100")
    for node in cluster.nodes[:2]:
        node.sender.send_signal(signal.SIGSTOP)
    cluster.mgmt.start()
    wait_for(lambda: link()["bytes"] > 20000, 120)
    victim.kill()
    print("killed with", len(set(own_runs(victim)) - set(node_runs(cluster.mgmt))), "runs unsent")
    for node in cluster.nodes[:2]:
        node.sender.send_signal(signal.SIGCONT)
    victim.start().start_sender()

    for node in cluster.nodes:
        node.end_job("throughout", exit_code=0)
    await_delivery(cluster)
    assert link()["drops"] > 0
    cluster.login.shell("tc qdisc del dev mgmt root")
    whole = cluster.mgmt.job("throughout")
    assert (whole["state"], whole["merged_nodes"], whole["run"]) == ("finished", 3, 1)
    for node in cluster.nodes[:2]:
        run, status = node.job("throughout"), node.get("/v1/status")
        assert run["covered"]["cpu_s"] == pytest.approx(1, abs=0.01) and not run["limits"]
        assert status["losses"]["dropped_samples"] == status["losses"]["dropped_runs"] == 0
        print(node.name, len(own_runs(node)), status["samples"], status["losses"], status["cost"])


def test_every_run_arrives_once_after_a_short_outage(cluster):
    fail_and_recover(cluster, 0)


@pytest.mark.slow
def test_every_run_arrives_once_after_ten_minutes(folder):
    with SiteCluster(folder) as cluster:
        fail_and_recover(cluster, 600)
