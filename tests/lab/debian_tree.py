"""Debian for arm64, unpacked: the guest's disk and kernel, and the cross compiler's sysroot."""
import fcntl
import hashlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coretally"
LIB = "usr/lib/aarch64-linux-gnu"
# The suite of each guest's kernel, and that of its programs. Debian 11's own Slurm cannot use
# cgroup v2, and its C library is older than the cross compiler's.
RELEASES = {11: ("bullseye", "bookworm"), 12: ("bookworm", "bookworm"), 13: ("trixie", "trixie")}
# What is built against this release's libraries runs in every guest.
SYSROOT_RELEASE = 12
BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "crc32c_generic", "ext4"]
# What the packages' own scripts would have made.
LINKS = {
    "usr/bin/awk": "mawk",
    **{f"usr/sbin/{name}": f"{name}-wlm" for name in ("slurmd", "slurmctld", "slurmstepd")},
    **{f"{LIB}/lib{name}.so{version}": f"{name}/lib{name}.so{version}"
       for name in ("blas", "lapack") for version in ("", ".3")},
    **{f"{LIB}/pkgconfig/{name}.pc": f"{name}-netlib.pc" for name in ("blas", "lapack")},
}


def run(*command, **options):
    """Returns what the command prints, and shows it only if it fails."""
    env = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env,
                          **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def mirror():
    """Where this machine gets Debian from."""
    targets = run("apt-get", "indextargets", "--no-release-info", "--format",
                  "$(REPO_URI) $(RELEASE) $(COMPONENT)")
    suites = {"stable", "oldstable", *(suite for suite, _ in RELEASES.values())}
    for uri, *rest in map(str.split, targets.splitlines()):
        if rest[1:] == ["main"] and rest[0] in suites:
            return uri
    raise RuntimeError("none of this machine's apt sources is a mirror of Debian 11, 12 or 13")


def download(packages, release, state):
    """Leaves this machine's package lists alone."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text("".join(
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror()} {suite} main\n"
        for suite in set(RELEASES[release])))
    apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64",
           f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=-",
           f"-oDir::State::Lists={state}/lists", f"-oDir::State::status={state}/status",
           f"-oDir::Cache={state}/cache", "-oDebug::NoLocking=1", "-oAcquire::Languages=none"]
    run(*apt, "update")
    run(*apt, "install", "-y", "--download-only", "--no-install-recommends", *packages,
        f"linux-image-arm64/{RELEASES[release][0]}")
    return sorted(state.glob("cache/archives/*.deb"), key=lambda deb: -deb.stat().st_size)


def unpack(debs, tree):
    for name in ("bin", "sbin", "lib"):
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    script = ('dpkg-deb --fsys-tarfile "$1" | tar -xp --keep-directory-symlink -C "$2"'
              " --exclude=./usr/share/{doc,man,locale} --exclude='./usr/lib/linux-image-*'")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda deb: run("bash", "-o", "pipefail", "-c", script, "-", deb, tree),
                      debs))
    for name, target in LINKS.items():
        (tree / name).symlink_to(target)
    # The cross linker would follow an absolute link out of the sysroot.
    for link in (tree / LIB).iterdir():
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(tree / target.relative_to("/"), link.parent))


def make_boot_files(tree, folder):
    """The kernel, and the part of the initramfs that never changes."""
    modules, = (tree / "usr/lib/modules").iterdir()
    for driver in modules.glob("kernel/drivers/**/*.ko*"):
        if not driver.name.startswith("virtio"):
            driver.unlink()
    run("depmod", "-b", tree, modules.name)
    initramfs = folder / "initramfs"
    (initramfs / "modules").mkdir(parents=True)
    needed = run("modprobe", "-d", tree, "-S", modules.name, "--show-depends", "-a", *BOOT_MODULES)
    in_order = dict.fromkeys(line.split()[1] for line in needed.splitlines()
                             if line.startswith("insmod"))
    for number, module in enumerate(in_order):
        shutil.copy(module, initramfs / f"modules/{number:02}-{Path(module).name}")
    shutil.copy(tree / "bin/busybox", initramfs)
    (tree / f"boot/vmlinuz-{modules.name}").rename(folder / "vmlinuz")


def fetch(release):
    """The folder that holds tree/, root.img, vmlinuz and initramfs/, made on first use."""
    packages = run("bash", "-c", ". scripts/packages.sh; packages guest libraries", cwd=ROOT)
    recipe = hashlib.sha256(packages.encode() + Path(__file__).read_bytes()).hexdigest()
    folder = CACHE / f"debian{release}-{recipe[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            for stale in CACHE.glob(f"debian{release}-*"):
                shutil.rmtree(stale)
            unpack(download(packages.split(), release, folder / "apt"), folder / "tree")
            shutil.rmtree(folder / "apt")
            make_boot_files(folder / "tree", folder)
            run("fakeroot", "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d",
                folder / "tree", folder / "root.img", "4G")
            (folder / "complete").touch()
    return folder
