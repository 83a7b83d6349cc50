"""The ways to get coretally onto a machine: meson, the packages and scripts/run."""
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Daemon, needs_root, wait_for
from manual import blocks, guide_commands
from site_cluster import manual_steps
from slurm_cluster import NOBODY, own_cgroups, remove_cgroup


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900,
                          stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def install(destination):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", destination)


@pytest.fixture
def clone(folder):
    run("git", "clone", f"file://{ROOT}", folder / "clone")
    return folder / "clone"


def test_install_keeps_the_admins_configuration(folder):
    install(folder)
    configuration = folder / "etc/coretally/coretally.conf"
    sample = (ROOT / "config/coretally.conf").read_text()
    assert configuration.read_text() == sample
    configuration.write_text("interval = 5s\n")
    install(folder)
    assert configuration.read_text() == "interval = 5s\n"
    assert configuration.with_suffix(".conf.new").read_text() == sample


def test_the_services_are_rated_about_3(folder):
    """The daemon's tenth above 3 is for reading symbols with their users' rights."""
    install(folder)
    daemon, sender = folder.rglob("coretally*.service")
    for unit in daemon, sender:
        most = 3.1 if unit.name == "coretally.service" else 3.0
        report = run("systemd-analyze", "security", "--offline=yes", unit)
        assert float(re.search(r"exposure level.*: ([\d.]+)", report)[1]) <= most


def test_the_packages_have_the_projects_version():
    version = json.loads(run("meson", "introspect", "--projectinfo", BUILD))["version"]
    assert (ROOT / "debian/changelog").read_text().startswith(f"coretally ({version})")
    assert re.search(rf"(?m)^Version: +{version}$", (ROOT / "config/coretally.spec").read_text())


@pytest.mark.parametrize("library, rhel_8, minimum", [("hwloc", "2.2.0", "2.4"),
                                                      ("libmicrohttpd", "0.9.59", "0.9.71")])
def test_meson_names_the_minimum_of_a_library_that_is_too_old(folder, library, rhel_8, minimum):
    (folder / f"{library}.pc").write_text(f"Name: {library}\nDescription:\nVersion: {rhel_8}\n")
    done = subprocess.run(["meson", "setup", folder / "build", ROOT], capture_output=True,
                          text=True, env={**os.environ, "PKG_CONFIG_PATH": str(folder)})
    assert done.returncode and re.search(f"ERROR: .*{library}.*>= {minimum}", done.stdout)


# Debian's rpm lacks the macros of meson and systemd, so these stand in for them.
RPM_MACROS = {
    "meson": "CFLAGS='-O2 -flto=auto -D_FORTIFY_SOURCE=2' meson setup build --buildtype=plain "
             "--auto-features=enabled --prefix=%_prefix --libdir=%_libdir",
    "meson_build": "ninja -C build",
    "meson_install": "meson install -C build --destdir %buildroot",
    **{f"systemd_{name}()": f"echo {name} %*" for name in ("post", "preun", "postun_with_restart")},
}


@pytest.mark.slow
@needs_root
def test_the_rpm_holds_every_file_and_makes_the_user(clone, folder):
    spec = clone / "config/coretally.spec"
    name = run("rpmspec", "-q", "--qf", "%{name}-%{version}", spec)
    run("git", "archive", f"--prefix={name}/", "-o", folder / f"{name}.tar.gz", "HEAD", cwd=clone)
    (folder / "package/dist").mkdir(parents=True)
    shutil.copy("/usr/share/javascript/chart.js/chart.min.js", folder / "package/dist")
    shutil.copy("/usr/share/doc/libjs-chart.js/copyright", folder / "package/LICENSE.md")
    run("tar", "czf", "chart.js-3.9.1.tgz", "package", cwd=folder)
    macros = {**RPM_MACROS, "_topdir": folder, "_sourcedir": folder, "_dbpath": folder / "db"}
    # This fails on a file that is installed but not listed, or listed but absent.
    run("rpmbuild", "-bb", "--nodeps", spec, *(f"-D{key} {text}" for key, text in macros.items()))
    rpm, = folder.glob("RPMS/*/*.rpm")
    root = folder / "root"
    run("rpm", "--root", root, "--install", "--nodeps", "--noscripts", rpm)
    assert run("rpm", "--root", root, "-qc", "coretally") == "/etc/coretally/coretally.conf\n"
    assert name.split("-")[1] in run(root / "usr/bin/coretally", "--version")

    post = run("rpm", "--root", root, "-q", "--qf", "%{postin}", "coretally")
    in_root = re.sub(r"systemd-(sysusers|tmpfiles)", rf"\g<0> --root={root}", post)
    assert run("sh", "-ec", in_root) == "post coretally.socket coretally.service\n"
    uid = int(re.search(r"coretally:x:(\d+)", (root / "etc/passwd").read_text())[1])
    assert (root / "run/coretally/coretally.sock.spool").stat().st_uid == uid


@pytest.mark.slow
def test_a_clone_installed_elsewhere_runs_a_job(clone, folder):
    prefix = folder / "opt"
    run("meson", "setup", "build", f"--prefix={prefix}", cwd=clone)
    run("meson", "install", "-C", "build", cwd=clone)
    shutil.rmtree(clone)
    daemon = Daemon(folder, "--config", prefix / "etc/coretally/coretally.conf")
    daemon.program = prefix / "bin/coretallyd"
    daemon.start()
    try:
        env = {"CORETALLY_SOCKET": str(daemon.socket), "SLURM_JOB_ID": "7", "SLURM_JOB_UID": "0"}
        run(prefix / "libexec/coretally/slurm-prolog", env=env)
        assert daemon.job("7")["state"] == "running"
        run(prefix / "bin/coretally", "run", "--app", "demo", "--", "/bin/sleep", "0.2", env=env)
        assert wait_for(lambda: daemon.request("GET", "/v1/apps/demo").json.get("runs")) == 1
    finally:
        daemon.stop()


@contextlib.contextmanager
def booted(root):
    """Boots systemd in that folder, and yields a function that runs shell commands there."""
    parent = own_cgroups().get("unified", Path("/sys/fs/cgroup"))
    cgroup = parent / root.parent.name
    cgroup.mkdir()
    holder = subprocess.Popen(
        ["unshare", "-pmCniu", "--fork", "--kill-child", ROOT / "tests/system/boot_root.sh", root],
        stdin=subprocess.DEVNULL, preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"))
    try:
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")
        init = wait_for(children.read_text).strip()
        wait_for(Path(f"/proc/{init}/root/run/systemd/private").exists)
        yield lambda script: run("nsenter", "-a", "-t", init, "bash", "-ec", script,
                                 env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"})
    finally:
        holder.kill()
        holder.wait()
        wait_for(lambda: remove_cgroup(cgroup))


@pytest.mark.slow
@needs_root
def test_the_deb_comes_up_on_a_clean_root(clone, folder):
    run("dpkg-buildpackage", "-b", "--no-sign", cwd=clone)
    deb, = folder.glob("coretally_*.deb")
    root = folder / "root"
    depends = run("dpkg-deb", "-f", deb, "Depends").strip()
    run("mmdebstrap", "--variant=apt", "--include=systemd,dbus",
        "--aptopt=APT::Install-Recommends false",
        f'--customize-hook=chroot "$1" apt-get satisfy -y "{depends}"',
        run("sh", "-c", ". /etc/os-release; printf $VERSION_CODENAME"), root)
    shutil.copy(deb, root / "root")
    with booted(root) as inside:
        inside("systemctl is-system-running --wait || true")
        for line in guide_commands("package"):
            inside(f"cd /root; {line.removeprefix('sudo ')}")
        assert json.loads(inside("coretally report --json"))["carbon_intensity_g_per_kwh"] == 230
        prolog, epilog = re.findall(r"log=(.*)", "".join(blocks("docs/admin-guide.md", "ini")))
        inside(f"test -x {prolog}; test -x {epilog}")
        inside("systemctl is-active coretally; systemctl is-enabled coretally coretally.socket")
        inside("coretally run --app demo -- sleep 0.2")
        inside("echo '# mine' >>/etc/coretally/coretally.conf; dpkg -i /root/*.deb")
        inside("grep -q mine /etc/coretally/coretally.conf")
        assert json.loads(inside("coretally app demo --json"))["runs"] == 1
        inside("dpkg --purge coretally; test -s /var/lib/coretally/coretally.db")
        assert inside("systemctl is-active coretally coretally.socket || true").split() == [
            "inactive", "inactive"]


@pytest.mark.slow
@needs_root
def test_systemd_runs_the_sender_where_there_is_a_site(clone, folder):
    """One host is the site, by the manual, and with a second daemon a node."""
    run("meson", "setup", "build", cwd=clone)
    run("meson", "install", "-C", "build", "--destdir", folder / "root.added", cwd=clone)
    (folder / "root").mkdir()
    on_site, on_nodes, on_login = manual_steps()
    at_site = "coretally --socket /run/site/sock jobs"
    with booted(folder / "root") as inside:
        def active():
            return inside("systemctl is-active coretally coretally-send || true").split()

        def arrives(job):
            inside(f"coretally run --id {job} -- true")
            wait_for(lambda: job in inside(f"{at_site} --state finished"), 60)

        inside("""systemctl is-system-running --wait || true
            echo 127.0.0.1 mgmt >>/etc/hosts; systemd-sysusers; runuser -u munge -- mungekey -f
            systemd-tmpfiles --create coretally.conf; systemctl enable --now munge coretally
            coretally run --id before -- true; cp /etc/coretally/coretally.conf /run/node.conf""")
        assert active() == ["active", "inactive"]
        inside("systemctl() { :; }\n" + on_site.replace("0.0.0.0:7311", "127.0.0.1:7312") + """
            mv coretally.conf site.conf; cp /run/node.conf coretally.conf
            systemd-run -p Type=notify coretallyd --config $PWD/site.conf --user coretally \\
                --socket /run/site/sock --database /run/site/db""")
        inside("scp() { :; }\n" + on_nodes.replace("7311", "7312"))
        arrives("first")
        assert "before" in inside(at_site)
        inside("systemctl restart coretally")
        arrives("second")
        inside("systemctl kill --signal KILL coretally-send")
        arrives("third")
        inside(on_login.splitlines()[-1])
        wait_for(lambda: active() == ["inactive", "inactive"])
        assert "No " in inside("runuser -u games -- coretally jobs 2>&1")


@pytest.mark.slow
@needs_root
def test_scripts_run_as_an_ordinary_user_with_the_port_taken(clone, folder):
    deep = folder / ("a-long-name-" * 10)
    clone.rename(deep)
    run("chown", "-R", NOBODY, deep)
    user = {"user": NOBODY, "group": NOBODY, "cwd": deep,
            "env": {"PATH": "/usr/bin", "HOME": str(deep)}}
    job = subprocess.run(["scripts/run", "--json", "--", "sh", "-c", "exit 3"],
                         capture_output=True, text=True, **user)
    assert job.returncode == 3, job.stderr
    assert '"finished"' in job.stderr

    with socket.socket() as squatter, open(folder / "out", "w") as out:
        with contextlib.suppress(OSError):
            squatter.bind(("127.0.0.1", 7311))
            squatter.listen()
        server = subprocess.Popen(["scripts/run"], stdout=out, **user)
        try:
            wait_for(lambda: "sleep 1" in (folder / "out").read_text(), 60)
            lines = re.findall(r"(?m)^  (curl .*)", (folder / "out").read_text())
            answers = [json.loads(run("sh", "-c", f"{line} -f", **user))
                       for line in lines]
            assert "demo" in [app["app"] for app in answers[-1]["apps"]]
            run("scripts/run", "--", "true", **user)
        finally:
            server.terminate()
            server.wait(30)
    assert not os.path.exists(deep / "local/socket")


DEMO_FAULTS = {
    "healthy": ("completed", []), "one-thread": ("completed", ["idle-cpus"]),
    "badly-pinned": ("completed", ["stacked-threads"]),
    "slow-start": ("completed", ["serial-phase"]), "hang": ("completed", ["stalled"]),
    "small-writes": ("completed", ["io-bound"]), "crash": ("failed", []),
}


@pytest.mark.slow
@needs_root
def test_the_readmes_commands_in_a_clone():
    """The demo needs idle CPUs, and a disk, which /tmp may not be."""
    serve, one_job, demo, test = guide_commands("clone")
    assert test == "scripts/test"  # which is what runs this
    with tempfile.TemporaryDirectory(prefix="ct-", dir="/var/tmp") as name:
        clone, out = Path(name, "clone"), Path(name, "out")
        run("git", "clone", f"file://{ROOT}", clone)
        shutil.copy(ROOT / "README.md", clone / "some-file")
        assert "It completed in" in run("sh", "-c", f"{one_job} 2>&1", cwd=clone)

        def jobs_after(command):
            """Also runs the lines that it suggests."""
            with open(out, "w") as file:
                server = subprocess.Popen(command.split(), stdout=file, cwd=clone)
            try:
                wait_for(lambda: "export" in out.read_text() or server.poll() is not None, 300)
                lines = re.findall(r"(?m)^  (\S.*)", out.read_text())
                assert len(lines) >= 5
                run("sh", "-ec", 'curl() { command curl -f "$@"; }\n' + "\n".join(lines))
                return json.loads(run(clone / "build/cli/coretally", "jobs", "--json", "--socket",
                                      clone / "local/socket"))["jobs"]
            finally:
                server.terminate()
                server.wait(30)

        assert {"gzip", "demo"} <= {job["app"] for job in jobs_after(serve)}
        assert {job["id"]: (job["outcome"], [each["code"] for each in job["findings"]])
                for job in jobs_after(demo)} == DEMO_FAULTS
