"""One guest of each release serves all the tests."""
import pytest

from debian_tree import RELEASES, ROOT
from guest import Guest

# The system tests run on a newer kernel, so CI boots the oldest.
IN_CI = min(RELEASES)


@pytest.fixture(scope="session", ids="debian{}".format, params=[
    pytest.param(release, marks=[] if release == IN_CI else pytest.mark.slow)
    for release in RELEASES])
def booted(request):
    """The emulator counts exactly on one CPU only, so the second stays offline until asked for."""
    loads = [ROOT / f"tests/support/{name}.c" for name in ("load", "crowd")]
    loads.append(ROOT / "tests/system/programs/shares.c")
    with Guest(cpus=2, online=1, files=loads, timeout=300, release=request.param) as guest:
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    # pytest shows this with a failure.
    print(booted.run("journalctl -u coretally -o cat --cursor-file=/run/lab-cursor"))
