"""GPUs for a test's daemon: a mock of NVML with the driver's files in /proc, and amdgpu's sysfs."""
import contextlib
import ctypes
import json
import os
import re
import shutil
import struct
import threading
import time
from pathlib import Path

from harness import BUILD, wait_for
from machine import write_tree

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
MI250X, MI210, MI300A, MI300X, RADEON = 0x740c, 0x740f, 0x74a0, 0x74a1, 0x73bf


def replace(path, data):
    """The daemon opens these files anew at each read, and must never see half of one."""
    new = path.with_name(f".{path.name}")
    new.write_bytes(data if isinstance(data, bytes) else f"{data}\n".encode())
    new.rename(path)


def gpu_run(daemon, job, seconds=2):
    """The running job, once so much of its GPU energy is measured."""
    wait_for(lambda: (daemon.job(job)["metered_s"]["gpu"] or 0) >= seconds - 0.1, 60)
    return daemon.job(job)


class Nvidia:
    """Needs root: the daemon gets a /proc/driver of its own, whatever the host has."""

    def __init__(self, folder):
        self.script = folder / "gpus.json"
        self.proc = folder / "driver"
        self.proc.mkdir()
        self.options = {"preexec_fn": self.enter,
                        "env": {"LD_LIBRARY_PATH": str(BUILD / "tests/unit/events"),
                                "MOCK_GPUS": str(self.script)}}

    def enter(self):
        libc = ctypes.CDLL(None)
        assert libc.unshare(CLONE_NEWNS) == 0
        assert libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
        assert libc.mount(bytes(self.proc), b"/proc/driver", None, MS_BIND, None) == 0

    def set(self, *gpus, in_proc=True):
        """Takes the GPUs of tests/unit/events/mock_nvml.c."""
        replace(self.script, json.dumps(gpus))
        for index, gpu in enumerate(gpus if in_proc else []):
            uuid = f"GPU-{index:08x}-828e-cae5-626b-dc354d9af00f"
            folder = self.proc / f"nvidia/gpus/0000:{index:02x}:00.0"
            if not folder.exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                write_tree(self.proc / "new", {
                    "information": f"Model: \t\t Mock GPU\nGPU UUID: \t {uuid}"}).rename(folder)
            registered = self.proc / "nvidia-uvm/gpus" / uuid
            if gpu.get("processes"):
                registered.mkdir(parents=True, exist_ok=True)
            elif registered.exists():
                registered.rmdir()

    @staticmethod
    def held(daemon):
        """The GPUs that `nvidia-smi -r` would find in use by the daemon."""
        links = []
        for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(fd))
        return sorted(map(int, re.findall(r"memfd:nvidia(\d+)", " ".join(links))))


class Amd:
    """A sysfs tree as Linux 6.12's amdgpu and amdkfd lay it out."""

    def __init__(self, root):
        self.root = write_tree(root, {"class/kfd/kfd/topology/nodes/0/gpu_id": 0})
        self.kfd = root / "class/kfd/kfd"
        (self.kfd / "proc").mkdir()
        (root / "class/drm").mkdir()
        self.ids, self.minors, self.counters = [], 0, []
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.count)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()

    def count(self):
        while not self.stop.wait(0.02):
            for path, version, watts in self.counters:
                table = bytearray(struct.pack("<HBB", 128, 1, version) + b"\xff" * 124)
                struct.pack_into("<Q", table, 88 if version == 5 else 24,
                                 int(watts * time.monotonic() * 2**16))
                replace(path, bytes(table))

    def add(self, bus, model, busy=0, partitions=1, metrics=None, files=None, **hwmon):
        """Returns the gpu_id of each partition. `metrics` is the version of gpu_metrics and the
        watts at which its accumulator runs."""
        address = f"0000:{bus:02x}:00.0"
        device = write_tree(self.root / "devices" / address, {
            "uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={address}", "vendor": "0x1002",
            "device": hex(model), "gpu_busy_percent": busy, "mem_info_vram_used": 6 << 30,
            "mem_info_vram_total": 64 << 30, "power/runtime_status": "active",
            f"hwmon/hwmon{bus}/name": "amdgpu", **(files or {}),
            **{f"hwmon/hwmon{bus}/{name}": value for name, value in hwmon.items()}})
        if metrics:
            self.counters.append((device / "gpu_metrics", *metrics))
            wait_for((device / "gpu_metrics").exists)
        for part in range(partitions):
            minor = self.minors = self.minors + 1
            self.ids.append(40000 + minor)
            write_tree(self.kfd / f"topology/nodes/{minor}", {
                "gpu_id": self.ids[-1],
                "properties": f"cpu_cores_count 0\nlocation_id {bus << 8 | part}\ndomain 0\n"
                              f"drm_render_minor {127 + minor}"})
            owner = write_tree(self.root / f"devices/amdgpu_xcp_{minor}", {"uevent": ""})
            for name in f"renderD{127 + minor}", f"card{minor}":
                (self.root / "class/drm" / name).mkdir()
                (self.root / "class/drm" / name / "device").symlink_to(owner if part else device)
        return self.ids[-partitions:]

    def run(self, pid, gpu_id, memory_bytes, compute_units=0):
        """Like any ROCm program, the process sees every GPU and uses one."""
        files = {"queues/0/gpuid": gpu_id}
        for each in self.ids:
            files[f"vram_{each}"] = memory_bytes if each == gpu_id else 0
            files[f"stats_{each}/cu_occupancy"] = compute_units if each == gpu_id else 0
        shutil.rmtree(self.kfd / f"proc/{pid}", ignore_errors=True)
        write_tree(self.root / "new", files).rename(self.kfd / f"proc/{pid}")
