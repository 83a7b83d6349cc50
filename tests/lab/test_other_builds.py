"""Builds this tree with other Debian releases' tools and libraries, and tests what comes out."""
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import debian_tree
from debian_tree import LIB, ROOT, SYSROOT_RELEASE, mirror, run
from guest import Guest, cross_build
from test_node import instructions, runs_of

pytestmark = pytest.mark.slow

SYSTEM_TESTS = {path.stem[len("test_"):] for path in ROOT.glob("tests/system/test_*.py")}
# The rest try other programs, or the source itself.
OF_LIBRARIES = SYSTEM_TESTS - {
    "slurm", "slurm_facts", "slurm_reserved_cores", "site_cluster", "tickets", "web", "prometheus",
    "install", "layers"}
# Debian 11's pytest, jsonschema and libpfm4 are too old to judge the others.
ON_DEBIAN_11 = {"attribution", "cli", "cluster", "configuration", "database_files", "format",
                "hook", "http", "lifecycle", "runs", "sql", "storage"}
SETUP = "meson setup -Dwerror=true"


class Root:
    """A Debian release, installed in a folder, for this machine's CPU and kernel."""

    def __init__(self, path, suite, *more_packages):
        self.path = path
        packages = run("bash", "-c", ". scripts/packages.sh; packages tools libraries other-build",
                       cwd=ROOT).split()
        run("mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io",
            "--include=" + ",".join([*packages, *more_packages]), suite, path, mirror())
        (path / "etc/hosts").write_text("127.0.0.1 localhost\n")

    def run(self, script):
        folders = [path for path in (ROOT, ROOT.parent / "shared/data") if path.exists()]
        return run("unshare", "--mount", ROOT / "tests/lab/enter_root.sh", self.path, script,
                   *folders)


@contextlib.contextmanager
def installed(suite, *more_packages):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(prefix="ct-root-") as scratch:
        yield Root(Path(scratch) / "root", suite, *more_packages)


@pytest.fixture(scope="module")
def debian_11():
    with installed("bullseye", "clang-13") as root:
        # Its own is Chart.js 2.9.
        shutil.copy("/usr/share/javascript/chart.js/chart.min.js", root.path)
        yield root


def run_tests(shell, build, names, only=""):
    """The unit tests, and those files of the system tests, in the order of scripts/test."""
    shell(f"meson test -C {build} --print-errorlogs -t 3")
    files = " ".join(f"tests/system/test_{name}.py" for name in sorted(names))
    system = f"CORETALLY_BUILD={build} /usr/bin/python3 -m pytest -q {files} -k '{only}'"
    print(shell(f"{system} -m 'not quiet and not slow' -n {os.cpu_count()}"))
    print(shell(f"{system} -m 'quiet and not slow' --dist no"))


def test_debian_11(debian_11):
    """Its libbpf cannot read a recent kernel's BTF, so the tests run on a build without it."""
    setup = f"{SETUP} -Dchart_js=/chart.min.js"
    with pytest.raises(RuntimeError, match="clang.*>= 12"):
        debian_11.run(f"{setup} /clang-11")
    debian_11.run(f"PATH=/usr/lib/llvm-13/bin:$PATH {setup} /bpf; ninja -C /bpf daemon/coretallyd")
    debian_11.run("apt-get purge -y libbpf-dev clang clang-11 clang-13;"
                  f"{setup} -Dtests=true -Dbpf=false /build; ninja -C /build")
    run_tests(debian_11.run, "/build", ON_DEBIAN_11)


def test_the_libraries_of_rhel_9(debian_11):
    """Debian 11's three, with this machine's libbpf and systemd, which are closer to RHEL 9's."""
    assert debian_11.run("pkg-config --modversion libmicrohttpd sqlite3 hwloc").split() == [
        "0.9.72", "3.34.1", "2.4.1"]
    old, build = debian_11.path.with_name("old"), debian_11.path.with_name("build")
    old.mkdir()
    old.parent.chmod(0o755)
    libraries = ("libmicrohttpd.so.12", "libsqlite3.so.0", "libhwloc.so.15")
    for name in libraries:
        shutil.copy(next(debian_11.path.glob(f"usr/lib/*/{name}")), old)

    def shell(script):
        return run("bash", "-ec", script, cwd=ROOT)

    shell(f"{SETUP} -Dtests=true -Dc_link_args=-Wl,-rpath,{old} {build}; ninja -C {build}")
    loaded = run("ldd", build / "daemon/coretallyd")
    assert all(f"{old}/{name}" in loaded for name in libraries)
    # hwloc 2.4 sees no NUMA nodes where node 0 is offline, as docs/install.md says.
    run_tests(shell, build, OF_LIBRARIES, only="not offline-cpu0-node0")


def test_libbpf_0_3_on_linux_5_10(tmp_path):
    """Ubuntu 22.04 and RHEL 9.0 have 0.5. Before 1.0, libbpf reports errors in other ways."""
    sysroot = tmp_path / "sysroot"
    run("cp", "-a", debian_tree.fetch(SYSROOT_RELEASE) / "tree", sysroot)
    shutil.rmtree(sysroot / "usr/include/bpf")
    for deb in debian_tree.download(["libbpf-dev=1:0.3-*"], 11, tmp_path / "apt"):
        if deb.name.startswith("libbpf"):
            run("dpkg-deb", "-x", deb, sysroot)
    cross_build(sysroot, tmp_path / "build")
    files = [tmp_path / "build/daemon/coretallyd", sysroot / LIB / "libbpf.so.0"]
    with Guest(files=files, timeout=300, release=11) as guest:
        assert "libbpf.so.0" in guest.run(f"""
            cp /lab/libbpf.so.0 /{LIB}/
            install /lab/coretallyd /usr/bin/
            systemctl restart coretally
            cat /proc/$(systemctl show -P MainPID coretally)/maps""")
        watch, = [each for each in guest.get("/v1/status")["sources"]
                  if each["name"] == "step-aside"]
        assert watch["available"], watch["reason"]
        runs = runs_of(guest, "submit '/lab/loop 20000'; submit '/lab/loop 30000'")
    assert runs[1]["start"] < runs[0]["end"]
    assert [(each["attribution"], each["counters"]["instructions"]) for each in runs] == [
        ("exact", instructions(20)), ("exact", instructions(30))]


def test_debian_13():
    with installed("trixie") as root:
        assert root.run("pkg-config --modversion libmicrohttpd").startswith("1.")
        root.run(f"{SETUP} -Dtests=true /build; ninja -C /build")
        run_tests(root.run, "/build", OF_LIBRARIES)
