"""What the tests of profiles share: programs with known shares, and runs of them."""
import json
import shutil
import subprocess

from harness import CLIENT, ROOT

SOURCE = ROOT / "tests/system/programs/shares.c"
USER, OTHER = 1201, 1202


def build(path, *flags):
    subprocess.run(["gcc", "-O1", "-fno-toplevel-reorder", SOURCE, "-o", path, *flags], check=True)
    return path


def build_library(path, function):
    return build(path, "-shared", "-fPIC", "-DLIBRARY", f"-DMOST={function}")


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"] if uid else []


def run_command(daemon, job, *command, uid=None):
    """The build's folder may be closed to other users."""
    client = shutil.copy(CLIENT, daemon.folder / f"client-{job}") if uid else CLIENT
    return [*as_user(uid), client, "run", "--socket", daemon.socket, "--id", job, "--json", "-o",
            "-", "--", *command]


def run(daemon, job, *command, uid=None):
    """Gives what the command printed, the report of `coretally run`, and the profile."""
    done = subprocess.run(run_command(daemon, job, *command, uid=uid), capture_output=True,
                          text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    printed, brace, report = done.stdout.partition("{")
    return printed, json.loads(brace + report), profile_of(daemon, job, uid)


def profile_of(daemon, job, uid=None):
    return daemon.get(f"/v1/jobs/{job}/profile", uid=uid)


def share(profile, module, name=...):
    """Of that module, or of one name in it."""
    return sum(each["share"] for each in profile["functions"]
               if each["module"] == module and name in (..., each["name"]))


def names(profile, module):
    return {each["name"] for each in profile["functions"] or [] if each["module"] == module}
