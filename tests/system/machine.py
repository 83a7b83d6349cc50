"""What tests of measurement set up around a daemon: meters, cgroups and known workloads."""
import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import BUILD, wait_for

LOAD = BUILD / "tests/support/load"
BUILD_OPTIONS = {option["name"]: option["value"] for option in
                 json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())}
CAN_RUN_BPF = (BUILD_OPTIONS["bpf"] and os.geteuid() == 0
               and Path("/sys/kernel/btf/vmlinux").exists())
HAS_PMU = any(pmu.name == "cpu" or (pmu / "cpus").exists()
              for pmu in Path("/sys/bus/event_source/devices").glob("*"))
PACKAGE_RANGE_UJ = 262143328850
DRAM_RANGE_UJ = 65712999613


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def overwrite(path, text):
    """Changes a file in one write, as sysfs does; the daemon keeps it open."""
    with open(path, "r+") as file:
        file.write(f"{text}".ljust(60) + "\n")


class Powercap:
    """A powercap tree. `zones` maps a zone to its name, such as {"intel-rapl:0": "package-0"}."""

    def __init__(self, root, zones):
        self.root = root
        self.values = {zone: 10**9 * (index + 1) for index, zone in enumerate(zones)}
        self.ranges = {zone: DRAM_RANGE_UJ if name == "dram" else PACKAGE_RANGE_UJ
                       for zone, name in zones.items()}
        for zone, name in zones.items():
            write_tree(root / "class/powercap" / zone, {
                "name": name, "energy_uj": self.values[zone],
                "max_energy_range_uj": self.ranges[zone]})

    def set(self, zone, microjoules):
        self.values[zone] = microjoules
        overwrite(self.root / "class/powercap" / zone / "energy_uj", microjoules)

    def add(self, zone, joules):
        self.set(zone, (self.values[zone] + round(joules * 1e6)) % self.ranges[zone])


def power_pmu(root, cpumask, watts, core_cpumask=None):
    """Writes the perf PMUs for RAPL, and gives the script's `meters` for so many watts each."""
    codes = {"pkg": (20, 2), "ram": (20, 3), "psys": (20, 5), "core": (21, 1)}
    files = {"power/type": 20, "power/cpumask": cpumask}
    if core_cpumask:
        files |= {"power_core/type": 21, "power_core/cpumask": core_cpumask}
    # DRAM's unit differs here, as it does between real models.
    scales = {name: 2.0 ** (-30 if name == "ram" else -32) for name in watts}
    for name in watts:
        event = f"{'power_core' if name == 'core' else 'power'}/events/energy-{name}"
        files |= {event: f"event={codes[name][1]:#04x}", f"{event}.scale": scales[name]}
    write_tree(root / "bus/event_source/devices", files)
    return {"%d:%#x" % codes[name]: watts[name] / scales[name] for name in watts}


class Cgroups:
    """A subtree of the test's own in a real hierarchy: "v2", or a v1 controller."""

    def __init__(self, kind):
        for line in Path("/proc/self/mounts").read_text().splitlines():
            _, mount, system, options = line.split()[:4]
            if system == "cgroup2" if kind == "v2" else (
                    system == "cgroup" and kind in options.split(",")):
                self.root = Path(mount) / f"coretally-test-{uuid.uuid4().hex[:8]}"
                break
        else:
            pytest.skip(f"this machine has no {kind} cgroups")
        if not os.access(self.root.parent, os.W_OK):
            pytest.skip("making cgroups needs root")
        self.make("")

    def make(self, name):
        path = self.root / name
        for folder in [*reversed(path.parents), path]:
            if not folder.exists():
                folder.mkdir()
                for file in ("cpuset.cpus", "cpuset.mems"):
                    if (folder / "tasks").exists() and (folder / file).exists():
                        (folder / file).write_text((folder.parent / file).read_text())
        return path

    def remove(self, name=""):
        for folder, _, _ in os.walk(self.root / name, topdown=False):
            os.rmdir(folder)


def cpu_stat_s(cgroup):
    lines = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
    return int(lines["usage_usec"]) / 1e6


def load(*steps, **options):
    return subprocess.Popen([LOAD, *steps], **options)


def sources(daemon):
    """By name, after the first read of the GPUs, which the daemon's start does not wait for."""
    def once_read():
        rows = {each["name"]: each for each in daemon.get("/v1/status")["sources"]}
        return all(each["reason"] != "not read yet" for each in rows.values()) and rows
    return wait_for(once_read, 60)


def source(daemon, name):
    return sources(daemon)[name]


def need_exact(daemon):
    """Skips where the machine cannot run BPF. Anywhere else, the daemon must have loaded it."""
    if not CAN_RUN_BPF:
        pytest.skip("exact attribution needs root, a kernel with BTF and -Dbpf=true")
    assert source(daemon, "bpf")["available"], source(daemon, "bpf")["reason"]
    return daemon
