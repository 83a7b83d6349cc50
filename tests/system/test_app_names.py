"""What real programs are called, with BPF and from /proc alone."""
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import needs_root
from machine import need_exact

pytestmark = needs_root

PYTHON = os.path.realpath(sys.executable)
LOADER = re.search(r"/\S*/ld[-.6]\S*", Path("/proc/self/maps").read_text())[0]
SECRET = "hunter2"

# Without BPF a program must live until a scan has seen it, so it asks the daemon for its own name.
WAITING = """
import json, os, socket, time
while True:
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect(os.environ["CORETALLY_SOCKET"])
        daemon.sendall(b"GET /v1/jobs/j HTTP/1.0\\r\\n\\r\\n")
        if b'"app":"train.py"' in daemon.makefile("rb").read().replace(b" ", b""):
            break
    end = time.process_time() + 0.02
    while time.process_time() < end:
        pass
"""
WORKERS = """
import multiprocessing, time
def work():
    while time.process_time() < 0.3:
        pass
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
"""


def run_of(daemon, *command):
    done = daemon.client("run", "--json", "-o", "-", "--id", "j", "--", *command, cwd=daemon.folder)
    return json.loads(done.stdout)


def holds_no_secret(daemon):
    daemon.stop()
    return SECRET not in daemon.log and not any(
        SECRET.encode() in file.read_bytes() for file in daemon.database.parent.iterdir())


def test_brief_programs_go_by_what_their_users_call_them(daemon):
    need_exact(daemon)
    (daemon.folder / "train.py").write_text("")
    (daemon.folder / "pool.py").write_text(WORKERS)
    (daemon.folder / "count.pl").write_text("$i++ while $i < 300000;")
    deep = daemon.folder / "a/b c/d"
    deep.mkdir(parents=True)
    solver = shutil.copy("/bin/true", deep / "solver")
    perl = os.path.realpath(shutil.which("perl"))
    for command, app, executable in [
        ([PYTHON, "-u", "-X", SECRET, "train.py", SECRET], "train.py", PYTHON),
        (["env", "nice", PYTHON, "-m", "train", SECRET], "train", PYTHON),
        ([PYTHON, "-c", "pass", SECRET], os.path.basename(PYTHON), PYTHON),
        ([PYTHON, "pool.py"], "pool.py", PYTHON),
        (["perl", "-w", "count.pl", SECRET], "count.pl", perl),
        ([LOADER, solver, SECRET], "solver", str(solver)),
        (["timeout", "60", "sh", "-c", f"'{solver}'; exit"], "solver", str(solver)),
    ]:
        run = run_of(daemon, *command)
        assert (run["app"], run["executable"]) == (app, executable), command
        assert run["kernel"] == os.uname().release
    assert holds_no_secret(daemon)


def test_a_program_in_a_mount_namespace_has_the_path_that_it_sees(daemon):
    need_exact(daemon)
    (daemon.folder / "image").mkdir()
    run = run_of(daemon, "unshare", "-m", "sh", "-c", "mount -t tmpfs none image; "
                 "cp /usr/bin/sha1sum image/solver; truncate -s 50M image/in; "
                 "image/solver image/in >/dev/null")
    assert (run["app"], run["executable"]) == ("solver", str(daemon.folder / "image/solver"))


def test_more_interpreters_than_the_kernels_map_holds_keep_their_name(daemon):
    need_exact(daemon)
    (daemon.folder / "many.pl").write_text("for (1 .. 1500) { fork ? wait : exit }")
    assert run_of(daemon, "perl", "many.pl")["app"] == "many.pl"
    (daemon.folder / "last.pl").write_text("")
    assert run_of(daemon, "perl", "last.pl")["app"] == "last.pl"


@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_proc_names_a_script_behind_a_long_command_line(start_daemon, attribution):
    daemon = start_daemon("--attribution", attribution)
    (daemon.folder / "train.py").write_text(WAITING)
    run = run_of(daemon, PYTHON, "-X", SECRET * 200, "train.py", SECRET)
    assert (run["app"], run["executable"]) == ("train.py", PYTHON)
    assert holds_no_secret(daemon)
