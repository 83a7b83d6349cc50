"""Metrics, findings and shares of memory rest on events that mean the same on every CPU.

The scripted machine counts only the codes that a test gives it, which are those of Linux's tables
and drivers: type 3 is a generic cache event, and type 4 a raw one.
"""
import pytest
from pytest import approx

from machine import Powercap, write_tree
from records import import_records, record

PMUS = "bus/event_source/devices"


def x86(vendor, family, model):
    return f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nstepping\t: 1"


def arm(implementer, part):
    return f"CPU implementer\t: {implementer:#x}\nCPU variant\t: 0x0\nCPU part\t: {part:#05x}"


def power(pvr):
    return f"processor\t: 0\ncpu\t\t: POWER, altivec supported\nrevision\t: 2.1 (pvr {pvr} 1201)"


CPUS = {
    "haswell": x86("GenuineIntel", 6, 0x3f), "icelake": x86("GenuineIntel", 6, 0x6a),
    "spr": x86("GenuineIntel", 6, 0x8f), "gnr": x86("GenuineIntel", 6, 0xad),
    "srf": x86("GenuineIntel", 6, 0xaf), "knl": x86("GenuineIntel", 6, 0x57),
    "zen1": x86("AuthenticAMD", 23, 1), "zen2": x86("AuthenticAMD", 23, 0x31),
    "zen3": x86("AuthenticAMD", 25, 1), "zen4": x86("AuthenticAMD", 25, 0x11),
    "zen5": x86("AuthenticAMD", 26, 2), "hygon": x86("HygonGenuine", 24, 0),
    "v2": arm(0x41, 0xd4f), "a64fx": arm(0x46, 1), "ampere": arm(0xc0, 0xac3),
    "qemu": arm(0, 0x51),
    "power9": power("004e"), "power10": power("0080"), "riscv": "processor\t: 0\nisa\t\t: rv64gc"}
DTLB_LOADS, DTLB_MISSES, LLC_LOADS, LLC_MISSES = "3:0x3", "3:0x10003", "3:0x2", "3:0x10002"
# With the scripted 2e9 cycles a second: an IPC of 0.3, and 33 misses in 1,000 instructions.
STALLED = {"instructions": 6e8, "cache-misses": 2e7}


def uncore(name, number):
    return {f"{PMUS}/{name}/{file}": text for file, text in {
        "type": number, "cpumask": 0, "format/event": "config:0-7",
        "format/umask": "config:8-15", "format/rdwrmask": "config:8-9"}.items()}


@pytest.fixture
def start_on(start_daemon, folder):
    def start(cpu, events, *flags, files={}, **script):
        tree = write_tree(folder / cpu, {"cpuinfo": CPUS[cpu], **files})
        return start_daemon("--events", events, "--interval", "50ms", *flags,
                            script={"sys": str(tree), "counters": 16, **script})
    return start


def short_run(daemon, ticks=2):
    daemon.start_job("1", cpus="0-3", app="a")
    daemon.wait_ticks(ticks)
    return daemon.end_job("1")


def codes(run):
    return [finding["code"] for finding in run["findings"]]


@pytest.mark.parametrize("cpu, family, level", [
    ("gnr", "intel", "last"), ("knl", "xeon-phi", "last"), ("zen4", "amd", "l2"),
    ("hygon", "amd", "l2"), ("qemu", "arm", "l1"), ("power9", "power", "l1"),
    ("riscv", "other", None)])
def test_cache_misses_keeps_its_count_and_speaks_of_memory_only_at_the_last_level(
        start_on, cpu, family, level):
    daemon = start_on(cpu, "default", rates=STALLED)
    run, events = short_run(daemon, 12), daemon.get("/v1/events")
    assert (run["cpu_family"], events["cache_misses_level"]) == (family, level)
    assert run["counters"]["cache-misses"] == approx(4 * 2e7 * run["runtime_s"], rel=0.01)
    assert len(run["counters"]) == 7
    assert ("memory-bound" in codes(run)) == (level == "last")
    assert events["last_level_event"] == ("cache-misses" if level == "last" else None)


@pytest.mark.parametrize("cpu, rates", [
    ("zen2", {"4:0x5843": 1e6, "4:0x585a": 2e6, "4:0x1f72": 9e6}),
    ("zen3", {"4:0x5c44": 3e6, "4:0x1f72": 9e6}), ("zen4", {"4:0xdc44": 3e6, "4:0x1f72": 9e6}),
    ("zen5", {"4:0x10000dc65": 12e6}), ("v2", {LLC_MISSES: 12e6}), ("power10", {LLC_MISSES: 12e6}),
    ("a64fx", {"4:0x17": 15e6, "4:0x325": 2e6, "4:0x326": 1e6})])
def test_a_stream_is_memory_bound_by_its_last_level_misses(start_on, cpu, rates):
    """Prefetchers hide a stream from cache-misses."""
    rates = {"instructions": 6e8, "cache-misses": 1e5, **rates}
    run = short_run(start_on(cpu, "default,last-level-misses", rates=rates), 12)
    finding, = (each for each in run["findings"] if each["code"] == "memory-bound")
    assert finding["evidence"]["cache_misses_per_1000_instructions"] == approx(20, rel=0.01)
    assert run["metrics"]["llc_mpki"] == approx(20, rel=0.01)


def two_jobs(daemon, meanwhile=lambda: None):
    daemon.start_job("stream", cpus="0-1")
    daemon.start_job("resident", cpus="2-3")
    daemon.wait_ticks(1)
    meanwhile()
    daemon.wait_ticks(25)
    return daemon.end_job("stream"), daemon.end_job("resident")


# Both jobs miss L2 alike, but raw events count on the first one's CPUs alone.
ZEN_5_STREAM = {"rates": {"4:0x10000dc65": 1e7}, "pmus": {"99": "0-3", "4": "0-1"},
                "meters": {"20:0x10a": 1e8, "20:0x20a": 0}, "files": uncore("amd_umc_0", 20)}


def test_dram_energy_and_traffic_go_to_the_job_that_reaches_memory(start_on, folder):
    meters = Powercap(folder / "meters", {"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram"})
    daemon = start_on("zen5", "default,memory", "--sysfs", folder / "meters", "--idle-power", "0",
                      **ZEN_5_STREAM)
    stream, resident = two_jobs(daemon, lambda: [meters.add(zone, 40) for zone in meters.values])
    assert stream["counters"]["cache-misses"] == approx(resident["counters"]["cache-misses"],
                                                        rel=0.3)
    assert (stream["energy_j"]["dram"], resident["energy_j"]["dram"]) == (approx(40, rel=0.1), 0)
    assert stream["metrics"]["memory_read_mb_s"] == approx(6400, rel=0.05)
    assert resident["metrics"]["memory_read_mb_s"] == 0


def test_traffic_is_not_divided_by_misses_of_an_inner_cache(start_on):
    daemon = start_on("zen5", "default,memory-read-bytes", **ZEN_5_STREAM)
    for run in two_jobs(daemon):
        assert run["metrics"]["memory_read_mb_s"] is None
        assert "last-level-misses is not counted" in run["reason"]
    whole = short_run(daemon)
    assert whole["metrics"]["memory_read_mb_s"] == approx(6400, rel=0.05)
    assert "last-level-misses" not in whole["reason"]


ZEN_TLB = {DTLB_LOADS: 1e6, DTLB_MISSES: 3e5, "4:0x729": 1e9}
ARM_TLB = {DTLB_LOADS: 1e9, DTLB_MISSES: 1e7, "4:0x34": 3e5}
POWER_CACHE = {LLC_LOADS: 1e6, LLC_MISSES: 3e6, "4:0x200fe": 4e6}
ARM_BRANCHES = {"branch-misses": 8e6, "4:0x21": 4e8, "4:0x22": 4e6}


@pytest.mark.parametrize("cpu, group, rates, metric, value", [
    ("zen1", "tlb", ZEN_TLB, "dtlb_miss_ratio", 0.0003),
    ("zen3", "dtlb_miss_ratio", ZEN_TLB, "dtlb_miss_ratio", 0.0003),
    ("zen5", "tlb", ZEN_TLB, "dtlb_miss_ratio", 0.0003),
    ("v2", "tlb", ARM_TLB, "dtlb_miss_ratio", 0.0003),
    ("power9", "tlb", {"3:0x0": 7e8, "4:0x200f0": 3e8, DTLB_MISSES: 3e5}, "dtlb_miss_ratio", 3e-4),
    ("knl", "tlb", {"4:0x4004": 1e9, DTLB_MISSES: 3e5}, "dtlb_miss_ratio", 0.0003),
    ("srf", "tlb", {DTLB_LOADS: 1e9, DTLB_MISSES: 3e5}, "dtlb_miss_ratio", 0.0003),
    ("power9", "cache", POWER_CACHE, "llc_miss_ratio", 0.75),
    ("v2", "branch", ARM_BRANCHES, "branch_miss_ratio", 0.01),
    # A copy with 64-byte vectors fills two lines for each load.
    ("icelake", "cache", {"3:0x0": 1e8, "3:0x100": 1e8, "3:0x10000": 2e8}, "l1d_miss_ratio", 1),
    ("haswell", "cache", {"cache-misses": 1e6}, "llc_miss_ratio", 0.1),
    ("srf", "cache", {"3:0x0": 1e9, "4:0x40d1": 5e7}, "l1d_miss_ratio", 0.05),
])
def test_a_ratio_is_misses_over_accesses(start_on, cpu, group, rates, metric, value):
    daemon = start_on(cpu, group, rates=rates)
    assert short_run(daemon)["metrics"][metric] == approx(value, rel=0.01)
    assert daemon.get("/v1/apps/a")["metrics"][metric] == approx(value, rel=0.01)


@pytest.mark.parametrize("cpu, events, rates, metric, remedy", [
    ("zen4", "dTLB-loads,dTLB-load-misses", ZEN_TLB, "dtlb_miss_ratio", "dtlb-accesses"),
    ("ampere", "tlb", ARM_TLB, "dtlb_mpki", "dtlb-walks"),
    ("power9", "LLC-loads,LLC-load-misses", POWER_CACHE, "llc_miss_ratio", "last-level-accesses"),
    ("v2", "branches,branch-misses", ARM_BRANCHES, "branch_miss_ratio", "BR_MIS_PRED_RETIRED"),
])
def test_generic_events_that_mean_something_else_give_no_metric(
        start_on, cpu, events, rates, metric, remedy):
    daemon = start_on(cpu, events, rates=rates)
    run = short_run(daemon)
    assert run["metrics"][metric] is None and remedy in run["reason"]
    assert daemon.get("/v1/apps/a")["metrics"][metric] is None
    assert daemon.get("/v1/node")["metrics"][metric] is None
    listed, = (each for each in daemon.get("/v1/events")["metrics"] if each["name"] == metric)
    assert remedy in listed["reason"]


def test_a_sites_formula_means_the_events_that_it_names(start_on, folder):
    write_tree(folder, {"groups/mine.conf": "metric l2_tlb = dTLB-load-misses / dTLB-loads"})
    daemon = start_on("zen4", "mine", "--group-dir", folder / "groups", rates=ZEN_TLB)
    assert short_run(daemon)["metrics"]["l2_tlb"] == approx(0.3, rel=0.01)


@pytest.mark.parametrize("cpu, pmus, meters, mb_s", [
    ("spr", {"uncore_imc_0": 20}, {"20:0xcf05": 1e7, "20:0xf005": 0}, 640),
    ("spr", {"uncore_imc_0": 20, "uncore_hbm_0": 21, "uncore_hbm_1": 22},
     {"20:0xcf05": 1e7, "20:0xf005": 0, "21:0xcf05": 2e9, "21:0xf005": 1e9, "22:0xcf05": 2e9,
      "22:0xf005": 1e9}, 640 + 192_000),
    ("spr", {"uncore_type_14_0": 21}, {"21:0xcf05": 2e9, "21:0xf005": 1e9}, 96_000),
    ("knl", {"uncore_imc_0": 20, "uncore_edc_eclk_0": 21},
     {"20:0x103": 1e7, "20:0x203": 0, "21:0x101": 2e9, "21:0x102": 1e9}, 640 + 192_000),
    ("knl", {"uncore_imc_0": 20}, {"20:0x103": 1e7, "20:0x203": 0}, None),
    ("gnr", {"uncore_imc_0": 20},
     {"20:0xcf05": 1e8, "20:0xcf06": 1e8, "20:0xf005": 5e7, "20:0xf006": 5e7}, 19_200),
], ids=["ddr", "xeon-max", "hbm-alone-on-an-older-kernel", "mcdram", "mcdram-unseen", "gnr"])
def test_bandwidth_has_every_kind_of_memory(start_on, cpu, pmus, meters, mb_s):
    files = {path: text for pmu in pmus.items() for path, text in uncore(*pmu).items()}
    run = short_run(start_on(cpu, "memory", files=files, meters=meters))
    assert run["metrics"]["memory_bandwidth_mb_s"] == approx(mb_s, rel=0.02)
    assert mb_s or "uncore_edc_eclk" in run["reason"]


def stalled(job, family, **members):
    counters = {"cycles": 2e10, "instructions": 6e9, "cache-misses": 2e8, "dTLB-loads": 1e7,
                "dTLB-load-misses": 3e6}
    return record(job, "a", 10, cpu_s=10, counters=counters, cpu_family=family, **members)


def test_imported_and_merged_runs_know_what_their_counts_meant(daemon):
    import_records(daemon, [
        stalled("intel", "intel"), stalled("amd", "amd"), stalled("unsaid", None),
        stalled("both", "intel", host="n1"), stalled("both", "amd", host="n2"),
        stalled("partly", None, host="n1"), stalled("partly", "arm", host="n2")])
    runs = {job: daemon.job(job) for job in ("intel", "amd", "unsaid", "both", "partly")}
    assert {job: (run["cpu_family"], "memory-bound" in codes(run),
                  run["metrics"]["dtlb_miss_ratio"]) for job, run in runs.items()} == {
        "intel": ("intel", True, 0.3), "amd": ("amd", False, None), "unsaid": (None, True, 0.3),
        "both": ("mixed", False, None), "partly": ("arm", False, None)}
    assert "only if it ran on an Intel CPU" in runs["unsaid"]["findings"][0]["message"]
    assert "Intel" not in runs["intel"]["findings"][0]["message"]
    assert '"cpu_family":"amd"' in daemon.request("GET", "/v1/export").text.replace(" ", "")
