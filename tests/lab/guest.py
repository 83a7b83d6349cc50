"""Runs a bash script as root in an emulated arm64 node with a PMU, systemd, Slurm and
coretally built from this tree. Prints the script's output and exits with its status."""
import argparse
import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import debian_tree
from debian_tree import LIB, RELEASES, ROOT, SYSROOT_RELEASE, run

HERE = Path(__file__).resolve().parent
BUILD = ROOT / "build-arm64"
CC = "aarch64-linux-gnu-gcc"
# overlay/usr/local/sbin/lab-serve ends each answer with this and the exit status.
END = b"\x1elab-status "


def compiler_flags(tree):
    return [f"--sysroot={tree}", f"-L{tree}/{LIB}", f"-Wl,-rpath-link={tree}/{LIB}"]


def cross_build(tree, build=BUILD):
    cross_file = build / "cross.ini"
    text = (HERE / "cross.ini").read_text().replace("@TREE@", str(tree))
    if not (build / "build.ninja").exists() or cross_file.read_text() != text:
        shutil.rmtree(build, ignore_errors=True)
        build.mkdir()
        cross_file.write_text(text)
        run("meson", "setup", build, ROOT, f"--cross-file={cross_file}", "--prefix=/usr",
            "-Dwerror=true", "-Dbuildtype=plain", "-Doptimization=2")
    run("ninja", "-C", build)


def make_initramfs(debian, sysroot, folder, files):
    """Holds the product and the lab's settings, which init copies over the Debian tree."""
    stage = folder / "initramfs"
    shutil.copytree(debian / "initramfs", stage)
    shutil.copy(HERE / "init", stage)
    shutil.copytree(HERE / "overlay", stage / "overlay")
    run("meson", "install", "-C", BUILD, "--no-rebuild", f"--destdir={stage}/overlay")
    (stage / "overlay/lab").mkdir()
    for source in [*HERE.glob("programs/*.c"), *files]:
        if source.suffix == ".c":
            run(CC, *compiler_flags(sysroot), "-O2", "-pthread", "-D_GNU_SOURCE=", f"-I{ROOT}",
                source, "-o", stage / "overlay/lab" / source.stem)
        else:
            shutil.copy(source, stage / "overlay/lab")
    run("sh", "-c", "chmod -R go=rX . && find . | cpio -o -H newc -R 0:0 >../init.cpio", cwd=stage)
    return folder / "init.cpio"


def machine_flags(cpus, numa_nodes):
    if cpus % numa_nodes:
        raise RuntimeError(f"{cpus} CPUs do not divide into {numa_nodes} NUMA nodes")
    cores, megabytes = cpus // numa_nodes, 2048 if numa_nodes == 1 else 1024
    flags = ["-smp", f"sockets={numa_nodes},cores={cores}", "-m", f"{megabytes * numa_nodes}M"]
    for node in range(numa_nodes):
        flags += ["-object", f"memory-backend-ram,id=m{node},size={megabytes}M", "-numa",
                  f"node,memdev=m{node},cpus={node * cores}-{(node + 1) * cores - 1}"]
    return flags


class Guest:
    """A booted guest, for use in `with`. Only the first `online` CPUs are up at first."""

    def __init__(self, cpus=1, numa_nodes=1, online=None, files=(), timeout=900, release=12):
        machine = machine_flags(cpus, numa_nodes)
        self.release = release
        debian = debian_tree.fetch(release)
        sysroot = debian_tree.fetch(SYSROOT_RELEASE) / "tree"
        cross_build(sysroot)
        self.scratch = tempfile.TemporaryDirectory(prefix="ct-lab-")
        folder = Path(self.scratch.name)
        self.console = folder / "console"
        self.port, theirs = socket.socketpair()
        self.port.settimeout(timeout)
        self.answers = self.port.makefile("rb")
        with theirs:
            self.qemu = subprocess.Popen([
                "setpriv", "--pdeathsig", "KILL",
                "qemu-system-aarch64", "-accel", "tcg", "-M", "virt,gic-version=3",
                "-cpu", "neoverse-n1", *machine,
                # Without this the PMU has no instructions event.
                "-icount", "shift=0",
                "-nic", "none", "-display", "none", "-monitor", "none", "-no-reboot",
                "-serial", f"file:{self.console}", "-kernel", debian / "vmlinuz",
                "-initrd", make_initramfs(debian, sysroot, folder, files),
                "-drive", f"file={debian}/root.img,format=raw,if=virtio,snapshot=on",
                "-chardev", f"socket,id=lab,fd={theirs.fileno()}",
                "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=lab",
                "-append", f"console=ttyAMA0 quiet panic=-1 maxcpus={online or cpus} "
                "systemd.unit=lab.service "
                # For speed. The emulator translates a program anew for each address it runs at.
                "cryptomgr.notests mitigations=off norandmaps",
            ], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])

    def __enter__(self):
        try:
            if self.read_answer(lambda text: os.write(2, text)):
                raise RuntimeError("Slurm did not come up in the guest")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()
        self.answers.close()
        self.port.close()
        self.scratch.cleanup()

    def read_answer(self, show):
        try:
            for line in self.answers:
                text, end, status = line.partition(END)
                show(text)
                if end:
                    return int(status)
            problem = "stopped"
        except TimeoutError:
            problem = "went silent"
        raise RuntimeError(f"the guest {problem}. Its console:\n"
                           + self.console.read_text(errors="replace"))

    def stream(self, script, show):
        """Runs a script, passes its output to `show` line by line, and returns its status."""
        self.port.sendall(base64.b64encode(script) + b"\n")
        return self.read_answer(show)

    def run(self, script):
        """The output of a script whose commands must all succeed."""
        lines = []
        strict = "set -euo pipefail; shopt -s inherit_errexit"
        status = self.stream(f"{strict}\n{script}".encode(), lines.append)
        output = b"".join(lines).decode(errors="replace")
        assert status == 0, f"{script}\n{output}"
        return output

    def get(self, path):
        return json.loads(self.run(f"api '{path}'"))


def main():
    parser = argparse.ArgumentParser(prog="scripts/lab", description=__doc__)
    parser.add_argument("script", type=argparse.FileType("rb"), help="- for standard input")
    parser.add_argument("--debian", type=int, choices=RELEASES, default=12,
                        help="11 has Linux 5.10, 12 (the default) 6.1, and 13 6.12")
    parser.add_argument("--cpus", type=int, default=1, help="default 1, where counts are exact")
    parser.add_argument("--numa-nodes", type=int, default=1, help="each is a socket too")
    parser.add_argument("--file", type=Path, action="append", default=[],
                        help="copied to /lab, where the script starts; a .c file is compiled")
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS",
                        help="give up after so long without output (default 900)")
    args = parser.parse_args()
    try:
        with Guest(args.cpus, args.numa_nodes, files=args.file, timeout=args.timeout,
                   release=args.debian) as guest:
            return guest.stream(args.script.read(), lambda text: os.write(1, text))
    except (RuntimeError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main())
