"""coretally events: PAPI's files, vendors' files and the built-in tables."""
import csv
import ctypes
import json
import os
import re
from pathlib import Path

import pytest

from harness import ROOT, coretally, outside_data

INSTALLED_PAPI = Path("/usr/share/papi/7.0/papi_events.csv")
VENDOR_FILES = {"knl": "knightslanding_core.json", "skx": "skylakex_core.json",
                "spr": "sapphirerapids_core.json"}
SITE = """\
# Ours
CPU,other
CPU,test
PRESET,PAPI_L1_DCA,DERIVED_POSTFIX,N0|N1|-|N2|+|N3|-,A,B,C,D,NOTE,"Loads, and stores"
EVENT,percent,DERIVED_INFIX,N0/N1*100,A,B
EVENT,nested,DERIVED_POSTFIX,N0|N1|/|,E,PAPI_L1_DCA
EVENT,difference,DERIVED_SUB,A,B,D
EVENT,rate,DERIVED_ADD_PS,A,B,D
EVENT,raw,NOT_DERIVED,cpu/event=0x2e,umask=0x41/
cuda,GH100
EVENT,percent,NOT_DERIVED,cuda:::x
"""
COUNTS = ["A=1000", "B=100", "C=5000", "D=300", "E=1400"]


def events(*args):
    return json.loads(coretally("events", *args, "--json").stdout)


def listed(*args):
    return {event["name"]: event for event in events("list", *args)["events"]}


def code(native):
    return int(native["config"], 16), int(native["config1"], 16)


def papi_file(which):
    if which == "later":
        return outside_data("papi/papi_events.csv")
    if not INSTALLED_PAPI.exists():
        pytest.skip("Debian's libpapi7.0 is not installed")
    return INSTALLED_PAPI


def saved(folder, text, name="site.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return "--definitions", folder / name


@pytest.fixture(scope="module")
def libpfm():
    """Encodes pmu::EVENT with libpfm4 itself: (config, config1), or None."""
    os.environ["LIBPFM_ENCODE_INACTIVE"] = "1"
    library = ctypes.CDLL("libpfm.so.4")
    assert library.pfm_initialize() == 0
    del os.environ["LIBPFM_ENCODE_INACTIVE"]
    enable_and_privilege_bits = 0x530000

    def encode(pmu, name):
        codes, count = (ctypes.c_uint64 * 4)(), ctypes.c_int(4)
        failed = library.pfm_get_event_encoding(
            f"{pmu}::{name}".encode(), 9, None, None,
            ctypes.pointer(ctypes.cast(codes, ctypes.c_void_p)), ctypes.byref(count))
        return None if failed else (codes[0] & ~enable_and_privilege_bits, codes[1])

    if not encode("skx", "INST_RETIRED:ANY_P"):
        pytest.skip("this libpfm4 has no x86 tables")
    return encode


@pytest.mark.parametrize("which, line", [("installed", 1456), ("later", 1581)])
def test_papi_files_load_whole(which, line):
    path = papi_file(which)
    report = events("list", "--pmu", "power8", "--definitions", path)
    assert [problem.split(": ")[0] for problem in report["problems"]] == [f"{path}:{line}"]
    assert events("eval", "PAPI_L1_DCA", "PM_ST_FIN=1000", "PM_ST_MISS_L1=100",
                  "PM_LD_REF_L1=5000", "PM_LD_MISS_L1=300", "--pmu", "power8",
                  "--definitions", path)["value"] == 5600
    longest = max(len(event["events"]) for event in listed("--pmu", "BGP", "--definitions",
                                                           path).values())
    assert longest == 18


def papi_value(kind, postfix, values):
    if kind != "DERIVED_POSTFIX":
        rest = sum(values[1:])
        return values[0] + {"NOT_DERIVED": 0, "DERIVED_ADD": rest, "DERIVED_SUB": -rest}[kind]
    stack = []
    for token in filter(None, postfix.split("|")):
        if token in "+*":
            a, b = stack.pop(), stack.pop()
            stack.append(a + b if token == "+" else a * b)
        else:
            stack.append(values[int(token[1:])] if token[0] == "N" else int(token))
    return stack.pop()


@pytest.mark.usefixtures("libpfm")
@pytest.mark.parametrize("pmu", ["knl", "skx", "amd64_fam19h_zen3"])
def test_presets_read_as_papi_reads_them(pmu):
    flags = "--pmu", pmu, "--definitions", papi_file("installed")
    rows = list(csv.reader(outside_data(f"papi/decoded/{pmu}.csv").read_text().splitlines()))[2:]
    ours = listed(*flags)
    assert len(rows) > 20
    for name, kind, postfix, _, _, _, *natives in rows:
        assert [native["name"] for native in ours[name]["events"]] == natives
        assert ours[name]["reason"] is None
        if kind == "NOT_DERIVED":
            assert ours[name]["formula"].strip("{}") == natives[0]
            continue
        values = [100003, 1009, 101, 11][:len(natives)]
        counts = [f"{native}={value}" for native, value in zip(natives, values)]
        assert events("eval", name, *counts, *flags)["value"] == papi_value(kind, postfix, values)


@pytest.mark.parametrize("name, value", [
    ("PAPI_L1_DCA", 5600), ("percent", 1000), ("nested", 0.25), ("difference", 600),
    ("rate", 8e8)])
def test_derived_types(folder, name, value):
    flags = "--pmu", "test", *saved(folder, SITE)
    assert events("eval", name, *COUNTS, "cpu_max_hz=2e9", *flags)["value"] == value


def test_missing_operands_and_zero_divisors_give_null(folder):
    flags = "--pmu", "test", *saved(folder, SITE)
    assert events("eval", "percent", "A=1", "B=0", *flags)["value"] is None
    report = events("eval", "rate", "A=1", "B=2", *flags)
    assert (report["value"], report["missing"]) == (None, ["D", "cpu_max_hz"])
    assert "is not of the form EVENT=COUNT" in coretally(
        "events", "eval", "percent", "A=lots", *flags, check=False).stderr


def test_show_gives_the_formula_and_codes(folder):
    flags = "--pmu", "test", *saved(folder, SITE)
    shown = events("show", "papi_l1_dca", *flags)
    assert (shown["formula"], shown["note"]) == ("A - B + C - D", "Loads, and stores")
    assert shown["events"][0]["config"] is None
    assert events("show", "raw", *flags)["events"] == [
        {"name": "cpu/event=0x2e,umask=0x41/", "type": 4, "config": "0x412e", "config1": "0x0"}]
    assert "E / (A - B + C - D)" in coretally("events", "show", "nested", *flags).stdout
    assert events("eval", "ipc", "PAPI_TOT_INS=3", "cycles=2")["value"] == 1.5
    assert "PAPI_TOT_INS" in coretally("events", "list", "tot_ins").stdout


def test_eval_takes_other_spellings_and_names_what_is_missing():
    for count in ("instructions=5", "INST_RETIRED:ANY_P=5"):
        for pmu in ("skx", "spr"):
            assert events("eval", "PAPI_TOT_INS", count, "--pmu", pmu)["value"] == 5
    assert events("eval", "ipc", "PAPI_TOT_CYC=2")["missing"] == ["instructions"]
    assert events("eval", "energy_delay_js", "package_j=2")["missing"] == ["runtime_s"]


def test_eval_of_a_group_says_what_it_is():
    assert "cache is a group" in coretally("events", "eval", "cache", check=False).stderr


def test_another_cpus_definition_is_not_shown(folder):
    flags = saved(folder, "CPU,a\nEVENT,x,NOT_DERIVED,cs\nCPU,b\nEVENT,y,NOT_DERIVED,cs\n")
    for name, cause in ("x", "such as a,"), ("PAPI_L3_DCH", "no table defines"):
        done = coretally("events", "show", name, "--pmu", "b", *flags, check=False)
        assert done.returncode == 1 and cause in done.stderr


def test_a_cpu_that_libpfm_lacks(folder):
    flags = saved(folder, "CPU,new\nPRESET,PAPI_TOT_INS,NOT_DERIVED,RETIRED_INSTRUCTIONS\n")
    assert "no tables for this CPU" in events("show", "PAPI_TOT_INS", "--pmu", "new",
                                              *flags)["reason"]


def spreadsheet(text, separator):
    rows = csv.reader(text.splitlines())
    return "".join(separator.join(f'"{field}"' for field in row + [""] * 3) + "\n" for row in rows)


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r").rstrip(),
    lambda text: "Our events\n\n" + text.replace("\n", "\n,,,\n"),
    lambda text: text.replace("CPU", "  cpu").replace("EVENT,", "Event , ").replace("_SUB", "_sub"),
    lambda text: spreadsheet(text, ";"),
    lambda text: spreadsheet(text, "\t"),
])
def test_files_as_people_save_them(folder, change):
    def reading(text):
        return [{**event, "source": None}
                for event in listed("--pmu", "test", *saved(folder, text)).values()]

    assert reading(change(SITE)) == reading(SITE)


@pytest.mark.parametrize("line, cause", [
    ("EVENT,x,DERIVED_INFIX,(N0+N1,cs,cs", "the formula ends where an operator or ) should follow"),
    ("EVENT,x,DERIVED_POSTFIX,N0|+|,cs", "the operator + lacks an operand"),
    ("EVENT,x,DERIVED_INFIX,N0+N2,cs,faults", "the formula uses N2, but its terms are N0 to N1"),
    ("EVENT,x,DERIVED_AD,cs", "did you mean DERIVED_ADD"),
    ("EVENT,x,DERIVED_ADD", "it names no event"),
    ("EVENT,x,DERIVED_ADD,cs faults", "a comma or a line break is missing"),
    ("EVENT,x,NOT_DERIVED,page-fualts", "did you mean page-faults"),
    ("EVENT,x,NOT_AVAILABLE", "takes the reason"),
    ("EVENT,x,NOT_DERIVED,x", 'unknown event "x"'),
])
def test_a_broken_line_is_named_and_costs_only_itself(folder, line, cause):
    flags = saved(folder, f"CPU,*\n\n{line}\nEVENT,good,NOT_DERIVED,cs\n")
    done = coretally("events", "show", "x", *flags, check=False)
    assert done.returncode == 1
    assert done.stderr.count("site.csv:3: x: ") == 1 and cause in done.stderr
    report = events("list", *flags)
    assert "site.csv:3: " in report["problems"][0]
    assert "good" in [event["name"] for event in report["events"]]


@pytest.mark.parametrize("name, text, cause", [
    ("a.csv", SITE.encode("utf-16"), "save it as UTF-8"),
    ("a.csv", "name,value\n1,2\n", "a.csv:1: \"name\" is no record type"),
    ("a.csv", "CUP,skx\nEVENT,x,NOT_DERIVED,cs\n", "a.csv:1: \"CUP\" is not of the form CPU,NAME"),
    ("a.json", '[\n{"EventName": "A",\n}]', "a.json:3: "),
    ("a.json", '[\n\n{"EventName": "A", "EventCode": "2e"}]', "a.json:3: A: EventCode must be"),
    ("mapfile.csv", "\nGenuineIntel-6-[55,V1,a.json,core\n", "mapfile.csv:2: "),
])
def test_a_broken_file_is_named(folder, name, text, cause):
    done = coretally("events", "list", *saved(folder, text, name), check=False)
    assert done.returncode == 1 and cause in done.stderr


def test_the_kernels_form(folder):
    (folder / "knightslanding").mkdir()
    saved(folder, '[{"MetricName": "IPC"}]', "knightslanding/metrics.json")
    saved(folder, json.dumps([
        {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
        {"EventName": "WIDE", "EventCode": "0x1a0", "UMask": 2},
        {"EventName": "STALLS", "EventCode": "14", "CounterMask": "10", "Invert": "1",
         "EdgeDetect": "1", "AnyThread": "1"},
        {"EventName": "WRITES", "EventCode": "0xB7", "UMask": "0x1", "MSRIndex": "0x1a7",
         "MSRValue": "0x10110"}]), "knightslanding/cache.json")
    saved(folder, "Family-model,Version,Filename,EventType\n"
          "GenuineIntel-6-(57|85),v16,knightslanding,core\n", "mapfile.csv")
    ours = listed("--pmu", "knl", "--definitions", folder)
    assert [code(ours[name]["events"][0])
            for name in ("INST_RETIRED.ANY", "WIDE", "STALLS", "WRITES")] == [
        (0xc0, 0), (0x1000002a0, 0), (0xaa4000e, 0), (0x2b7, 0x10100)]
    assert "bit 4" in ours["WRITES"]["note"]
    assert "no row for the CPU GenuineIntel-6-8F" in events(
        "list", "--pmu", "spr", "--definitions", folder)["problems"][0]


def vendor_events(pmu):
    """Our reading of each event in Intel's file, found through the map."""
    folder = outside_data("perfmon")
    report = events("list", "--pmu", pmu, "--definitions", folder)
    assert report["problems"] == []
    ours = {event["name"]: event for event in report["events"]}
    return {entry["EventName"]: ours[entry["EventName"]]
            for entry in json.loads((folder / VENDOR_FILES[pmu]).read_text())["Events"]}


def test_knights_landing_offcore_events():
    offcore = {name: event for name, event in vendor_events("knl").items()
               if name.startswith("OFFCORE_RESPONSE.")}
    codes = [code(event["events"][0]) for event in offcore.values()]
    valid = {0x1b7: 0x799ffbb6e7, 0x2b7: 0x399ffbffe7}
    assert len(codes) == 299
    notes = {name: event["note"] or "" for name, event in offcore.items()}
    assert sum("bit 4" in note for note in notes.values()) == 53
    # Intel lists 18 for register 1 alone; Linux wants one more there, and takes one nowhere.
    assert sum(config == 0x2b7 for config, _ in codes) == 18 + 1
    assert "register 1" in notes["OFFCORE_RESPONSE.FULL_STREAMING_STORES.ANY_RESPONSE"]
    assert [config1 for config, config1 in codes if config1 & ~valid[config]] == [0x18001981e8]
    assert "cannot be counted" in notes["OFFCORE_RESPONSE.ANY_REQUEST.L2_MISS"]
    far = offcore["OFFCORE_RESPONSE.DEMAND_DATA_RD.L2_HIT_FAR_TILE_M"]
    assert code(far["events"][0]) == (0x1b7, 0x1000400001)


# Where libpfm4 4.13 differs from Intel's files, and why.
EXPLAINED = {
    "knl": [
        r".*\.DDR_FAR",  # libpfm4 sets the bit for near memory in place of that for far
        r"PAGE_WALKS\..*WALKS",  # it adds cmask=1 to the edge detection
    ],
    "skx": [r"UOPS_RETIRED\.(STALL|TOTAL)_CYCLES"],  # the same cycles by another unit mask
    "spr": [
        r"INST_RETIRED\.ANY|CPU_CLK_UNHALTED\.THREAD",  # it lacks the architectural codes
        r"TOPDOWN\..*_SLOTS",  # it drops the event code
        r"INT_MISC\.UNKNOWN_BRANCH_CYCLES|UOPS_RETIRED\.MS",  # it takes MSRValue for the unit mask
        r"EXE\.AMX_BUSY",  # it takes event 0xb7 for an offcore response
        r"ARITH\.(IDIV|INT_DIVIDER)_ACTIVE",  # it lacks Intel's cmask=1
        r"MEM_TRANS_RETIRED\.STORE_SAMPLE",  # it adds the unit mask of load latency
    ],
}


@pytest.mark.parametrize("pmu", VENDOR_FILES)
def test_vendor_events_agree_with_libpfm(pmu, libpfm):
    same = 0
    for name, event in vendor_events(pmu).items():
        ours = code(event["events"][0])
        register = f"OFFCORE_RESPONSE_{int(ours[0] == 0x2b7)}."
        theirs = libpfm(pmu, re.sub(r"^(OFFCORE_RESPONSE|OCR)\.", register, name))
        same += theirs == ours
        assert theirs in (ours, None) or re.fullmatch("|".join(EXPLAINED[pmu]), name), name
    assert same > 240


def builtin_natives(pmu, table="intel"):
    names = re.findall(r'(?m)^EVENT,([^,]+),NOT_DERIVED,(?:r[0-9a-f]+$|"cpu/)',
                       (ROOT / f"config/events/{table}.csv").read_text())
    return {name: event["events"][0] for name, event in listed("--pmu", pmu).items()
            if name in names}


@pytest.mark.parametrize("pmu", VENDOR_FILES)
def test_builtin_codes_are_intels(pmu):
    intel = vendor_events(pmu)
    shared = {name: native for name, native in builtin_natives(pmu).items() if name in intel}
    assert len(shared) > 15
    for name, native in shared.items():
        assert code(native) == code(intel[name]["events"][0]), name


ZENS = ["amd64_fam17h_zen2", "amd64_fam19h_zen3", "amd64_fam19h_zen4"]


@pytest.mark.usefixtures("libpfm")
@pytest.mark.parametrize("pmu", ZENS)
def test_builtin_codes_are_amds(pmu):
    """Every bit of each unit mask is one that libpfm4 lists for that event on that CPU."""
    bits = {}
    for event in listed("--pmu", pmu, "--all").values():
        if event["source"] is None and event["events"][0]["type"] == 4:
            config = code(event["events"][0])[0]
            bits[config & ~0xff00] = bits.get(config & ~0xff00, 0) | config
    ours = {name: code(native)[0] for name, native in builtin_natives(pmu, "amd").items()}
    assert len(ours) > 24
    for name, config in ours.items():
        assert config & ~bits[config & ~0xff00] == 0, name
    assert ours["fp_ret_sse_avx_ops.all"] == bits[0x03]


def test_zen_5_differs_where_the_kernels_tables_do():
    """libpfm4 4.13 lacks Zen 5. The figures are those of Linux's pmu-events/arch/x86/amdzen5."""
    zen4, zen5 = (builtin_natives(pmu, "amd") for pmu in (ZENS[-1], "amd64_fam1ah_zen5"))
    assert {name: native["config"] for name, native in zen5.items()
            if native != zen4.get(name)} == {
        "l2_request_g1.all_dc": "0xe060", "fp_ret_sse_avx_ops.all": "0xf03",
        "l2_fill_rsp_src.all": "0x10000de65", "l2_fill_rsp_src.beyond_ccx": "0x10000dc65"}


def test_zens_conditional_branches_add_up():
    counts = "branches=100", "ex_ret_cond=70", "ex_ret_brn_tkn=80"
    assert [events("eval", f"PAPI_BR_{name}", *counts, "--pmu", "amd64_fam1ah_zen5")["value"]
            for name in ("CN", "UCN", "TKN", "NTK")] == [70, 30, 50, 20]


def test_builtin_codes_are_arms():
    """The architecture's numbers, as in Linux's arm_pmuv3.h and pmu-events/arch/arm64."""
    runs = {0x01: "L1I_CACHE_REFILL", 0x03: "L1D_CACHE_REFILL L1D_CACHE", 0x14: "L1I_CACHE",
            0x16: "L2D_CACHE L2D_CACHE_REFILL", 0x1b: "INST_SPEC",
            0x21: "BR_RETIRED BR_MIS_PRED_RETIRED STALL_FRONTEND STALL_BACKEND",
            0x31: "REMOTE_ACCESS", 0x34: "DTLB_WALK ITLB_WALK LL_CACHE_RD LL_CACHE_MISS_RD",
            0x40: "L1D_CACHE_RD L1D_CACHE_WR L1D_CACHE_REFILL_RD L1D_CACHE_REFILL_WR",
            0x44: "L1D_CACHE_REFILL_INNER L1D_CACHE_REFILL_OUTER",
            0x70: "LD_SPEC ST_SPEC", 0x74: "ASE_SPEC VFP_SPEC",
            0x8006: "SVE_INST_SPEC", 0x80c0: "FP_SCALE_OPS_SPEC FP_FIXED_OPS_SPEC"}
    assert {name: code(native)[0] for name, native in builtin_natives("arm_v2", "arm").items()} == {
        name: number for first, names in runs.items()
        for number, name in enumerate(names.split(), first)}


@pytest.mark.parametrize("pmu", [
    "knl", "hsw_ep", "bdw_ep", "skx", "clx", "icx", "spr", "emr", "gnr", "srf",
    "amd64_fam17h_zen1", *ZENS, "amd64_fam1ah_zen5", "arm_n1", "arm_v1", "arm_n2", "arm_v2",
    "arm_a64fx", "power9", "power10"])
def test_builtin_tables_are_whole(pmu):
    """Read as a user's files, they come before PAPI's and have their faults reported."""
    report = events("list", "--pmu", pmu, "--definitions", ROOT / "config/events")
    assert report["problems"] == []
    ours = {event["name"]: event for event in report["events"]
            if "config/events" in (event["source"] or "")}
    assert [name for name, event in ours.items()
            if event["reason"] and not name.startswith("memory-")
            and not re.search("Neoverse|Haswell|Zen 1|POWER", event["reason"])] == []
    assert {"PAPI_TOT_CYC", "PAPI_TOT_INS", "PAPI_TLB_DM", "PAPI_BR_MSP", "l2-misses",
            "last-level-misses", "dtlb-accesses", "dtlb-walks", "itlb-walks"} <= ours.keys()
    assert pmu.startswith("power") or {
        "PAPI_L1_DCA", "PAPI_L1_DCM", "PAPI_L2_TCM", "PAPI_LD_INS"} <= ours.keys()


@pytest.mark.parametrize("pmu, wanted", [
    ("spr", ["PAPI_SP_OPS", "PAPI_DP_OPS"]), ("amd64_fam1ah_zen5", ["fp-operations"]),
    ("arm_n1", [])])
def test_a_metric_stands_for_its_events(folder, pmu, wanted):
    saved(folder, "events = IPC, gflops\n", "mine.conf")
    members = events("show", "mine", "--pmu", pmu, "--group-dir", folder)["members"]
    assert [member["name"] for member in members] == ["instructions", "cycles", *wanted]


@pytest.mark.parametrize("pmu", ["knl", "bdw_ep", "skx", "gnr", ZENS[0], "amd64_fam1ah_zen5"])
def test_locality_shares_add_up(pmu):
    names = [member["name"] for member in events("show", "locality", "--pmu", pmu)["members"]]
    lines = {name: i + 1 for i, name in enumerate(names) if name.endswith(("cache", "dram"))}
    counts = [f"{name}={lines.get(name, sum(lines.values()))}" for name in names]
    shares = [events("eval", name[6:].replace("-", "_") + "_share", *counts)["value"]
              for name in lines]
    assert len(shares) >= 4 and sum(shares) == pytest.approx(1)


def test_neoverse_has_one_share_and_says_why_not_the_others():
    own = events("show", "own_cache_share", "--pmu", "arm_n1")
    assert (own["formula"], own["reason"]) == ("lines-own-cache / lines-total", None)
    assert [code(native)[0] for native in own["events"]] == [0x44, 0x45]
    for name in "locality", "local_dram_share":
        shown = coretally("events", "show", name, "--pmu", "arm_n1").stdout
        assert "do not tell DRAM" in shown


def test_a_metric_is_shown_as_this_cpu_computes_it():
    assert "PAPI_DP_OPS" in events("show", "gflops", "--pmu", "spr")["formula"]
    assert "lines-mcdram" in events("list", "own_cache", "--pmu", "knl")["metrics"][0]["formula"]
