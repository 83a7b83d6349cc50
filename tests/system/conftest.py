"""Fixtures for the tests of the real programs."""
import shutil

import pytest

from harness import Daemon, scratch_folder
from machine import Cgroups
from sites import Munge, Site
from one_job import Node
from slurm_cluster import Cluster

pytest.register_assert_rewrite("web")


@pytest.fixture
def folder():
    with scratch_folder() as path:
        yield path


@pytest.fixture
def start_daemon(folder):
    """Starts daemons, each in a folder of its own, and checks that they stop cleanly."""
    started = []

    def start(*flags, **options):
        home = folder / f"d{len(started)}"
        home.mkdir()
        started.append(Daemon(home, *flags, **options))
        return started[-1].start()

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def start_site(folder):
    """Starts sites that share one munged."""
    if not shutil.which("munge"):
        pytest.skip("needs munge")
    munge = Munge(folder / "munge")
    started = []

    def start(*flags):
        started.append(Site(folder / f"site{len(started)}", munge, *flags))
        return started[-1].start()

    yield start
    munge.stop()
    for each in started:
        each.stop()


@pytest.fixture(scope="module")
def slurm_cluster(request):
    """The module's SLURM_OPTIONS, if any, are those of Cluster."""
    options = getattr(request.module, "SLURM_OPTIONS", {})
    with scratch_folder() as path, Cluster(path, **options) as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_cluster):
    """Leaves no job to the next test. After a heterogeneous job, idle nodes stay planned."""
    yield slurm_cluster
    slurm_cluster.run("scancel", "--user", "nobody")
    slurm_cluster.drain_queue()
    assert set(slurm_cluster.node_state().split()) <= {"idle", "plnd"}


@pytest.fixture
def cgroups():
    """Makes subtrees of real cgroup hierarchies, and removes them."""
    made = []

    def make(kind="v2"):
        made.append(Cgroups(kind))
        return made[-1]

    yield make
    for each in made:
        each.remove()


@pytest.fixture
def one_job(start_daemon, cgroups):
    """Makes a daemon with job 1 on it."""
    made = []

    def make(kind, **options):
        made.append(Node(start_daemon, cgroups, kind, **options))
        return made[-1]

    yield make
    for each in made:
        for process in each.processes:
            process.communicate(timeout=120)


@pytest.fixture
def root(folder):
    """Plain folders stand for cgroups where no task has to be in them."""
    (folder / "cgroups").mkdir()
    return folder / "cgroups"


@pytest.fixture
def watcher(start_daemon, root):
    return start_daemon("--cgroup-root", root, script={})


@pytest.fixture
def sysfs(folder):
    """An empty folder for --sysfs."""
    (folder / "sys").mkdir()
    return folder / "sys"
