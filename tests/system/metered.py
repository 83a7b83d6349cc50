"""Machines with energy meters, and checks of what jobs are charged on them."""
import contextlib
import os
import struct
import threading
import time

from pytest import approx

from machine import overwrite, power_pmu, write_tree


def start_metered(start_daemon, folder):
    """A scripted machine with a PMU and a package meter that reads 50 W."""
    pmu = folder / "meters/bus/event_source/devices/power"
    (pmu / "events").mkdir(parents=True, exist_ok=True)
    for name, text in {"type": "40", "cpumask": "0", "events/energy-pkg": "event=0x02",
                       "events/energy-pkg.scale": "1e-6"}.items():
        (pmu / name).write_text(text + "\n")
    return start_daemon("--sysfs", folder / "meters", script={"meters": {"40:0x2": 50e6}})


def amd_machine(sysfs):
    """Two cores in a package of 100 W. Gives the script, and a way to set a core's register."""
    cpus = "".join(
        f'<object type="Core" os_index="{n}" cpuset="0x{n + 1}" complete_cpuset="0x{n + 1}">'
        f'<object type="PU" os_index="{n}" cpuset="0x{n + 1}" complete_cpuset="0x{n + 1}"/>'
        '</object>' for n in range(2))
    sets = 'cpuset="0x3" complete_cpuset="0x3"'
    write_tree(sysfs, {"amd.xml": (
        f'<?xml version="1.0"?>\n<topology>\n<object type="Machine" {sets} online_cpuset="0x3" '
        f'allowed_cpuset="0x3"><object type="Package" os_index="0" {sets}>'
        f'<info name="CPUModel" value="AMD EPYC"/>{cpus}</object></object></topology>')})

    # The unit and the energy register are one address apart, so one number stands for both.
    def set_register(cpu, count):
        with open(sysfs / f"msr/{cpu}", "r+b") as file:
            os.pwrite(file.fileno(), struct.pack("<BQ", 0, count), 0xC0010299)

    write_tree(sysfs, {"msr/0": "", "msr/1": ""})
    for cpu in range(2):
        set_register(cpu, 0xFFFF0010)
    return {"topology": str(sysfs / "amd.xml"),
            "meters": power_pmu(sysfs, "0-1", {"pkg": 100})}, set_register


def hwmon_meters(sysfs, watts, average_ms=1000):
    """ACPI power meters, by their OEM information. Gives the file of each one's power."""
    return [write_tree(sysfs / f"class/hwmon/hwmon{number}/device", {
        "name": "power_meter", "power1_oem_info": label, "power1_average": round(power * 1e6),
        "power1_average_interval": average_ms}) / "power1_average"
        for number, (label, power) in enumerate(watts.items())]


@contextlib.contextmanager
def cray_counters(sysfs, **watts):
    """Files of pm_counters that advance ten times a second, each with the time of its step."""
    start, done = time.monotonic(), threading.Event()

    def lines():
        step = int((time.monotonic() - start) * 10)
        return {name: f"{1360621494 + power * step // 10} J {1734094386309238 + step * 10**5} us"
                for name, power in watts.items()}

    def advance():
        while not done.wait(0.02):
            for name, line in lines().items():
                overwrite(root / name, line)

    root = write_tree(sysfs / "cray/pm_counters", lines())
    thread = threading.Thread(target=advance)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def timed_job(daemon, job="j", ticks=2, **fields):
    daemon.start_job(job, **fields)
    daemon.wait_ticks(ticks)
    return daemon.end_job(job)


def assert_books_balance(daemon, runs, *domains):
    """The runs, which have ended, and the unattributed share make up all that was metered."""
    lines = daemon.request("GET", "/metrics").text.splitlines()
    values = dict(line.rsplit(" ", 1) for line in lines if line.startswith("coretally_node_"))
    for domain in domains:
        label = f'energy_joules_total{{domain="{domain}"}}'
        total = float(values[f"coretally_node_{label}"])
        rest = float(values[f"coretally_node_unattributed_{label}"])
        assert rest + sum(run["energy_j"][domain] or 0 for run in runs) == approx(total, rel=1e-6)
