"""A sample gets its function's right name or none, and a user only those that they may read."""
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_for
from machine import need_exact
from profiled import (OTHER, USER, build, build_library, names, profile_of, run, run_command,
                      share)

NO_CAPABILITY = "CapPrm:\t0000000000000000"
WORK = "split=0.075"
OWN = {"less", "least", "main", "timed", "cpu_s", "repeat", None}


@pytest.fixture
def profiler(start_daemon):
    return need_exact(start_daemon("--interval", "1s"))


def hot(profile, module):
    """The names that the program's main function got, without those of its other code."""
    return {name for name in names(profile, module) - OWN if not name.startswith(("_", "frame_"))}


def hot_while_it_lives(daemon, job, *command):
    """For a program "p" that only its process leads to. It must end with the step `wait`."""
    with subprocess.Popen(run_command(daemon, job, *command), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        while process.stdout.readline() not in (b"waiting\n", b""):
            pass
        wait_for(lambda: hot(profile_of(daemon, job), "p"), 60)
        process.communicate()
    return hot(profile_of(daemon, job), "p")


def strip(program, debug_file=None):
    if debug_file:
        subprocess.run(["objcopy", "--only-keep-debug", program, debug_file], check=True)
    subprocess.run(["objcopy", "--strip-all", program,
                    *([f"--add-gnu-debuglink={debug_file}"] if debug_file else [])], check=True)
    return program


def test_a_stripped_program_has_only_its_exported_names(profiler, folder):
    program = strip(build(folder / "bare", "-rdynamic"))
    printed, _, profile = run(profiler, "j", program, "split=0.75")
    taken = [float(seconds) for seconds in printed.split()]
    assert [share(profile, "bare", name) / share(profile, "bare")
            for name in (None, "less", "least")] == approx(
        [seconds / sum(taken) for seconds in taken], abs=0.08)


@pytest.mark.parametrize("flags", [["-static", "-w"], ["-no-pie"], ["-Wl,--build-id=none"]],
                         ids=["static", "fixed-address", "no-build-id"])
def test_each_kind_of_executable_is_named(profiler, folder, flags):
    _, _, profile = run(profiler, "j", build(folder / "p", *flags), "split=0.15")
    assert share(profile, "p", "most") > share(profile, "p", "less") > 0


def test_a_separate_debug_file_is_used_only_if_it_is_the_programs(profiler, folder):
    program = strip(build(folder / "p"), folder / "p.debug")
    assert hot(run(profiler, "right", program, WORK, uid=USER)[2], "p") == {"most"}
    strip(build(folder / "q", "-DMOST=wrong"), folder / "p.debug")
    assert names(run(profiler, "stale", program, WORK, uid=OTHER)[2], "p") == {None}


def test_a_program_that_was_deleted_is_named(profiler, folder):
    program = build(folder / "p")
    script = f"exec 3<{program}; rm {program}; exec /proc/self/fd/3 {WORK} wait"
    assert hot_while_it_lives(profiler, "j", "sh", "-c", script) == {"most"}


def test_a_program_that_is_rebuilt_in_place_gets_its_new_names(profiler, folder):
    """Its path, inode, size, build id and time of modification all stay the same."""
    old, new = (build(folder / name, f"-DMOST={name}", "-Wl,--build-id=0x1234")
                for name in ("old", "new"))
    before = old.stat()
    assert hot(run(profiler, "a", old, WORK)[2], "old") == {"old"}
    shutil.copyfile(new, old)
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (old.stat().st_ino, old.stat().st_size) == (before.st_ino, before.st_size)
    assert hot(run(profiler, "b", old, WORK)[2], "old") == {"new"}


def test_libraries_that_follow_each_other_at_one_address_are_told_apart(profiler, folder):
    steps = [word for name in ("one", "two")
             for word in ("library=0.1", build_library(folder / f"lib{name}.so", name))]
    _, _, profile = run(profiler, "j", build(folder / "p"), *steps)
    for name in ("one", "two"):
        assert hot(profile, f"lib{name}.so") - {"library_work"} == {name}
        assert share(profile, f"lib{name}.so", name) > 0.8 * share(profile, f"lib{name}.so")


def test_processes_of_a_few_milliseconds_are_named(profiler, folder):
    command = f"{build(folder / 'p')} library=0.004 {build_library(folder / 'lib.so', 'brief')}"
    _, _, profile = run(profiler, "j", "sh", "-c", f"for i in $(seq 20); do {command}; done",
                        uid=USER)
    assert share(profile, "lib.so", "brief") > 0.9 * share(profile, "lib.so") > 0


def test_a_program_in_a_mount_namespace_is_not_taken_for_the_one_outside(profiler, folder):
    (folder / "bin").mkdir()
    outside, inside = build(folder / "bin/p"), build(folder / "q", "-DMOST=inner")
    assert hot(run(profiler, "outside", outside, WORK)[2], "p") == {"most"}
    script = f"mount -t tmpfs none {folder}/bin; cp {inside} {outside}; exec {outside} {WORK} wait"
    assert hot_while_it_lives(profiler, "inside", "unshare", "-m", "sh", "-c", script) == {"inner"}


def damage(path, how):
    """Spoils what the loader does not look at."""
    data = bytearray(path.read_bytes())
    sections, = struct.unpack_from("<Q", data, 0x28)
    symbols = next(at for at in range(sections, len(data), 64) if data[at + 4] == 2)
    if how == "sections":
        data[sections:] = b"\xff" * (len(data) - sections)
    elif how == "beyond":
        struct.pack_into("<Q", data, symbols + 32, 24 << 50)
    else:
        struct.pack_into("<QQ", data, symbols + 24, 1 << 20, 24 << 25)
    path.write_bytes(data)
    if how == "huge":
        os.truncate(path, 16 << 30)
    return path


@pytest.mark.parametrize("how", ["sections", "beyond",
                                 pytest.param("huge", marks=pytest.mark.slow)])
def test_a_malformed_file_costs_only_its_own_names(profiler, folder, how):
    library = damage(build_library(folder / "bad.so", "lost"), how)
    _, _, profile = run(profiler, "j", build(folder / "p"), "library=0.05", library, WORK, uid=USER)
    assert None in names(profile, "bad.so") <= {None, "library_work"}
    assert hot(profile, "p") == {"most"}


def reader_of(daemon):
    """The status of a symbol program of that daemon which has no capability, or None."""
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            text = status.read_text()
            parent = re.search(r"PPid:\t(\d+)", text)[1]
            if (text.startswith("Name:\tcoretally-symbo") and NO_CAPABILITY in text and
                    f"PPid:\t{daemon.process.pid}\n" in Path(f"/proc/{parent}/status").read_text()):
                return text
        except OSError:
            continue


@pytest.mark.parametrize("uid, reader", [(USER, USER), (0, 65534)], ids=["user", "root"])
def test_a_read_that_hangs_costs_only_that_files_names(profiler, folder, uid, reader):
    """Opening its debug file blocks, as on a file system whose server has gone."""
    library = strip(build_library(folder / "hung.so", "lost"), folder / "hung.debug")
    (folder / "hung.debug").unlink()
    os.mkfifo(folder / "hung.debug")
    command = run_command(profiler, "j", build(folder / "p"), "library=0.05", library, WORK, "wait",
                          uid=uid)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        status = wait_for(lambda: reader_of(profiler), 60)
        assert f"Uid:\t{reader}\t{reader}\t{reader}" in status and "NoNewPrivs:\t1" in status
        wait_for(lambda: hot(profile_of(profiler, "j"), "p"), 60)
        profiler.wait_ticks()
    profile = profile_of(profiler, "j")
    assert names(profile, "hung.so") == {None}
    wait_for(lambda: not reader_of(profiler), 60)


def test_a_user_gets_no_names_of_a_program_that_they_may_run_but_not_read(profiler, folder):
    program = build(folder / "p")
    program.chmod(0o711)
    assert hot(run(profiler, "root", program, WORK)[2], "p") == {"most"}
    _, report, profile = run(profiler, "user", "sh", "-c", f"{program} split=0.45", uid=USER)
    assert "most" not in str(profile) and report["build_id"] is None


def test_the_ticks_name_nothing_of_it_either(start_daemon, cgroups, folder):
    """Such a program loses the timers of `coretally run`."""
    daemon = need_exact(start_daemon("--interval", "11ms"))
    program = build(folder / "p")
    program.chmod(0o711)
    _, _, profile = run(daemon, "user", "sh", "-c", f"{program} split=0.75", uid=USER)
    assert names(profile, "p") == {None}


def test_a_forged_build_id_poisons_no_other_job(profiler, folder):
    forged, true = (build(folder / name, f"-DMOST={name}", "-Wl,--build-id=0xc0ffee0123456789")
                    for name in ("fake", "true"))
    assert hot(run(profiler, "a", forged, WORK, uid=OTHER)[2], "fake") == {"fake"}
    _, report, profile = run(profiler, "b", true, "split=0.45", uid=USER)
    assert hot(profile, "true") == {"true"}
    assert report["build_id"] == "c0ffee0123456789"


@pytest.mark.parametrize("compiler, file, text, name", [
    ("g++", "p.cpp", """
        namespace physics { template <int N> struct Pair { void compute(long); }; }
        template <int N> void physics::Pair<N>::compute(long n) { for (volatile long i = n; i--;); }
        int main() { physics::Pair<3>().compute(40000000); }""", "physics::Pair<3>::compute"),
    ("gfortran", "p.f90", """
        module ocean
        contains
          subroutine advect(x)
            do i = 1, 30000000; x = x * 0.5 + 1; end do
          end subroutine
        end module
        use ocean
        x = 0; call advect(x)
        end""", "ocean::advect"),
], ids=["c++", "fortran"])
def test_names_are_as_the_programmer_wrote_them(profiler, folder, compiler, file, text, name):
    (folder / file).write_text(text)
    subprocess.run([compiler, file, "-o", "p"], cwd=folder, check=True)
    assert name in names(run(profiler, "j", folder / "p")[2], "p")
