"""One user's processes and load change nothing that another user sees."""
import ctypes
import http.client
import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from harness import needs_root, wait_for
from machine import LOAD, need_exact

pytestmark = needs_root
ALICE, BOB = 4101, 4102
CLONE3 = 435


def spawn_with_pid(pid, uid, command, env):
    """clone3() lets root choose the pid."""
    wanted = ctypes.c_int(pid)
    arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0,
                                       ctypes.addressof(wanted), 1)
    libc = ctypes.PyDLL(None, use_errno=True)
    child = libc.syscall(CLONE3, ctypes.byref(arguments), ctypes.sizeof(arguments))
    if child == 0:
        try:
            os.setuid(uid)
            os.execve(command[0], command, env)
        finally:
            os._exit(1)
    assert child == pid, os.strerror(ctypes.get_errno())


@pytest.mark.parametrize("attribution", ["exact", "cpus"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_pid_that_goes_to_another_user_shows_nothing(start_daemon, folder, attribution, nested):
    daemon = start_daemon("--attribution", attribution)
    secret = shutil.copy(LOAD, folder / "secret-solver")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=ALICE) as own:
        if nested:
            daemon.start_job("outer", caller=ALICE, pid=own.pid)
        daemon.start_job("mine", caller=ALICE, pid=own.pid)
        # A process's start is known to a hundredth of a second.
        time.sleep(0.02)
    spawn_with_pid(own.pid, BOB, [secret, "spin=300", "sleep=60000"], {"PMI_SIZE": "77"})
    try:
        time.sleep(0.5)
        runs = [daemon.end_job("mine", caller=ALICE)]
        os.kill(own.pid, signal.SIGSTOP)
        os.kill(own.pid, signal.SIGCONT)
        daemon.wait_ticks(3)
        runs += [daemon.end_job("outer", caller=ALICE)] if nested else []
    finally:
        os.kill(own.pid, signal.SIGKILL)
        os.waitpid(own.pid, 0)
    for run in runs:
        threads = daemon.get(f"/v1/jobs/{run['id']}/threads", uid=ALICE)
        assert "secret" not in json.dumps([run, threads])
        assert run["ranks"] != 77 and (run["cpu_s"] or 0) < 0.1


@pytest.mark.parametrize("attribution", ["exact", "cpus"])
@pytest.mark.parametrize("stranger, owner_at", [(BOB, "start"), (0, "start"), (BOB, None),
                                                (0, "end")])
def test_a_list_of_cpus_takes_no_name_from_others(start_daemon, folder, attribution, stranger,
                                                  owner_at):
    daemon = start_daemon("--attribution", attribution)
    secret = shutil.copy(LOAD, folder / "secret-solver")
    cpu = min(os.sched_getaffinity(0))
    daemon.start_job("1", cpus=str(cpu), uid=ALICE if owner_at == "start" else None)
    subprocess.run([secret, f"cpu={cpu}", "spin=300"], user=stranger, check=True)
    run = daemon.end_job("1", uid=ALICE if owner_at else None)
    assert "secret" not in json.dumps([run, daemon.get("/v1/jobs/1/threads")])
    assert run["app"] is None or not owner_at


def test_a_flood_from_one_user_refuses_no_other(start_daemon):
    daemon = start_daemon(script={})
    connection = http.client.HTTPConnection("localhost")
    connection.sock = daemon.connect(uid=1001)

    def refused():
        connection.request("POST", "/v1/jobs/8/end")
        with connection.getresponse() as answer:
            return answer.read() and answer.status == 429

    assert any(refused() for _ in range(20000))
    connection.close()
    for job in range(10):
        daemon.start_job(str(job), caller=1062)


def test_steps_past_the_limit_are_counted_and_said(start_daemon, cgroups):
    tree = cgroups()
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    for step in range(1001):
        last = tree.make(f"slurmstepd.scope/job_1/step_{step}")
    wait_for(lambda: "steps" in ((daemon.job("1") or {}).get("limits") or ""), 60)
    subprocess.run([LOAD, f"join={last}", "spin=100"], check=True)
    run = daemon.end_job("1")
    assert len(run["steps"]) == 1000 and run["cpu_s"] > 0.09
