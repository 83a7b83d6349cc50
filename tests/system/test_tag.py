"""coretally tag, from inside real jobs."""
import json
import os
import subprocess

import pytest

from harness import CLIENT, needs_root, wait_for

pytestmark = needs_root
USER, OTHER = 4401, 4402


@pytest.fixture
def client(folder):
    """A copy that any user can run."""
    subprocess.run(["cp", CLIENT, folder], check=True)
    return folder / CLIENT.name


def shell(daemon, script, uid=USER, cgroup=None, **env):
    enter = f"echo $$ >{cgroup}/cgroup.procs; " if cgroup else ""
    return subprocess.run(
        ["sh", "-c", f'{enter}exec setpriv --reuid {uid} --regid {uid} --clear-groups sh -ec "$0"',
         script], env={**os.environ, "CORETALLY_SOCKET": str(daemon.socket), **env},
        capture_output=True, text=True, cwd="/")


def test_a_batch_script_tags_its_own_job_and_no_other(start_daemon, cgroups, client):
    tree = cgroups()
    daemon = start_daemon("--cgroup-root", tree.root)
    path = tree.make("slurmstepd.scope/job_7")
    tree.make("slurmstepd.scope/job_8")
    wait_for(lambda: daemon.job("7") and daemon.job("8"))
    daemon.start_job("7", uid=USER)
    done = shell(daemon, f"{client} tag build=O2 size=1 'a=b=<c>'; {client} tag build=O3 size=; "
                 f"{client} run --id inner -- {client} tag only=inner", cgroup=path,
                 SLURM_JOB_ID="8")
    assert done.returncode == 0, done.stderr
    daemon.restart()
    daemon.end_job("7", tags={"queue": "short"})
    assert {run["id"]: run["tags"] for run in daemon.get("/v1/jobs")["jobs"]} == {
        "7": {"a": "b=<c>", "build": "O3", "queue": "short"}, "8": {}, "inner": {"only": "inner"}}


def test_a_job_without_a_cgroup_is_found_by_its_id(daemon, client):
    daemon.start_job("7", uid=USER, tags={"project": "chem"})
    assert shell(daemon, f"{client} tag a=1", SLURM_JOB_ID="7").returncode == 0
    done = shell(daemon, f"{client} tag --json --job 7 b=2")
    assert json.loads(done.stdout)["tags"] == {"a": "1", "b": "2", "project": "chem"}
    daemon.start_job("7", caller=USER, tags={"c": 3})

    many = " ".join(f"k{number}=1" for number in range(30))
    for words, uid, cause in [("x=1", USER, "in no job of yours"),
                              ("--job 7 x=1", OTHER, 'no job "7" of yours'),
                              ("--job 7 x=1 project=free", USER, "set by an admin"),
                              (f"--job 7 {many}", USER, "at most 32 tags"),
                              ("--job 7 build", USER, "KEY=VALUE")]:
        done = shell(daemon, f"{client} tag {words}", uid)
        assert done.returncode and cause in done.stderr
    for body in [None, {"tags": {"x": "1"}, "app": "vasp"}, {"tags": []}]:
        assert daemon.request("POST", "/v1/jobs/7/tags", body, uid=USER).status == 400
    run, = daemon.get("/v1/jobs")["jobs"]
    assert run["tags"] == {"a": "1", "b": "2", "c": "3", "project": "chem"}
