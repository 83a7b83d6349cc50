"""The kernel's tools/perf/pmu-events/arch: its layout, and our tables against its files.

Set CORETALLY_PMU_EVENTS to that folder of Linux 6.12's source, for the tests that read it.
"""
import json
import os
import re
from pathlib import Path

import pytest

from harness import coretally, outside_data
from machine import write_tree
from test_events import builtin_natives, code, events, listed

HEADING = "Family-model,Version,Filename,EventType\n"


@pytest.mark.parametrize("named", [".", "arm/n1", "arm/n1/all.json"])
def test_arms_files_take_their_codes_from_beside_the_map(folder, named):
    write_tree(folder, {
        "mapfile.csv": HEADING + "0x00000000410fd0c0,v1,arm/n1,core",
        "common.json": json.dumps([
            {"EventName": "EXC_IRQ", "EventCode": "0x86", "BriefDescription": "Interrupts"},
            {"EventName": "SAMPLE_POP", "EventCode": "0x4000", "BriefDescription": "Any core's"},
            {"EventName": "NOT_ON_N1", "EventCode": "0x8006"}]),
        "sbsa.json": json.dumps([{"MetricName": "retiring", "MetricExpr": "1"}]),
        "arm/n1/all.json": json.dumps([
            {"ArchStdEvent": "exc_irq"}, {"ArchStdEvent": "retiring"},
            {"ArchStdEvent": "SAMPLE_POP", "BriefDescription": "This core's"}], indent=0)})
    report = events("list", "--pmu", "arm_n1", "--definitions", folder / named)
    assert report["problems"] == []
    assert {event["name"]: (event["events"][0]["config"], event["description"],
                            event["source"].split(":")[-1])
            for event in report["events"] if str(folder) in (event["source"] or "")} == {
        "EXC_IRQ": ("0x86", "Interrupts", "3"), "SAMPLE_POP": ("0x4000", "This core's", "9")}


@pytest.mark.parametrize("pmu, config", [("power9", 0x4c042), ("power10", 0x010340000000c040)])
def test_powers_map_and_wide_codes(folder, pmu, config):
    write_tree(folder, {
        "mapfile.csv": HEADING + "0x004[bcd][[:xdigit:]]{4},1,power8,core\n"
        "0x004e[[:xdigit:]]{4},1,power9,core\n0x0080[[:xdigit:]]{4},1,power10,core",
        f"{pmu}/a.json": json.dumps([{"EventName": "PM_X", "EventCode": f"0x{config:X}"}])})
    shown = events("show", "PM_X", "--pmu", pmu, "--definitions", folder)
    assert code(shown["events"][0]) == (config, 0)


@pytest.mark.parametrize("pattern", ["(a[0-9]{9}){9}", "[0-9]{9}{9}", "[0-9]{999}", "[0-9]{9}*"])
def test_a_costly_pattern_is_refused(folder, pattern):
    write_tree(folder, {"mapfile.csv": f"{pattern},1,a,core"})
    assert "no usable pattern" in coretally("events", "list", "--definitions", folder,
                                            check=False).stderr


def test_intels_llc_misses_is_not_perfs_short_form():
    assert [(native["type"], native["config"]) for name in ("PAPI_L3_TCM", "LLC-misses")
            for native in events("show", name, "--pmu", "skx")["events"]] == [
        (4, "0x412e"), (3, "0x10002")]


@pytest.fixture(scope="module")
def tree():
    return Path(os.environ.get("CORETALLY_PMU_EVENTS") or outside_data("pmu-events"))


def entries(folder):
    return [entry for path in folder.glob("*.json") for entry in json.loads(path.read_text())
            if isinstance(entry, dict)]


def core_codes(folder):
    """{NAME: config} as the files give it, read apart from the product."""
    standard = {entry.get("EventName", "").upper(): entry for entry in entries(folder.parents[1])}
    whole = (standard.get(entry.get("ArchStdEvent", "?").upper(), {}) | entry
             for entry in entries(folder))
    codes = {}
    for entry in whole:
        if "EventName" in entry and "Unit" not in entry:
            event, umask = (int(entry.get(key, "0").split(",")[0], 0)
                            for key in ("EventCode", "UMask"))
            codes[entry["EventName"].upper()] = (
                event & 0xff | umask << 8 | event >> 8 << 32 | int(entry.get("EdgeDetect", 0)) << 18
                if folder.parent.name == "x86" else event)
    return codes


@pytest.mark.parametrize("pmu, path", [
    ("arm_n1", "arm64/arm/neoverse-n1"), ("arm_v1", "arm64/arm/neoverse-v1"),
    ("arm_v2", "arm64/arm/neoverse-n2-v2"), ("arm_a64fx", "arm64/fujitsu/a64fx"),
    ("power9", "powerpc/power9"), ("power10", "powerpc/power10")])
def test_every_event_of_the_kernels_files_is_encoded(tree, pmu, path):
    folder = tree / path.split("/")[0]
    report = events("list", "--pmu", pmu, "--definitions", folder)
    assert report["problems"] == []
    ours = {event["name"].upper(): code(event["events"][0])[0] for event in report["events"]
            if str(folder) in (event["source"] or "")}
    generic = "CPU_CYCLES", "BUS_CYCLES"  # also names of generic events, with the same codes
    assert len(ours) > 100
    assert ours == {name: config for name, config in core_codes(tree / path).items()
                    if name not in generic}


RENAMED = {
    "x86/haswellx|x86/broadwellx": [
        ("MEM_INST_", "MEM_UOPS_"), ("MEM_LOAD_", "MEM_LOAD_UOPS_"), (r"\.COND$", ".CONDITIONAL"),
        ("COND_NTAKEN", "NOT_TAKEN")],
    "x86/.*rapids": [("XSNP_HITM", "XSNP_FWD"), ("XSNP_HIT", "XSNP_NO_FWD")],
}


@pytest.mark.parametrize("pmu, table, path", [
    *((pmu, "intel", f"x86/{name}") for pmu, name in [
        ("hsw_ep", "haswellx"), ("bdw_ep", "broadwellx"), ("skx", "skylakex"),
        ("clx", "cascadelakex"), ("icx", "icelakex"), ("spr", "sapphirerapids"),
        ("emr", "emeraldrapids"), ("gnr", "graniterapids"), ("srf", "sierraforest")]),
    ("arm_n1", "arm", "arm64/arm/neoverse-n1"), ("arm_v1", "arm", "arm64/arm/neoverse-v1"),
    ("arm_v2", "arm", "arm64/arm/neoverse-n2-v2"), ("arm_a64fx", "arm", "arm64/fujitsu/a64fx"),
    ("power9", "power", "powerpc/power9"), ("power10", "power", "powerpc/power10")])
def test_builtin_codes_are_the_kernels(tree, pmu, table, path):
    theirs, ours = core_codes(tree / path), builtin_natives(pmu, table)
    if pmu == "icx":
        # Only the client's file lists this sum of three unit masks.
        theirs = core_codes(tree / "x86/icelake") | theirs
    assert ours
    for name, native in ours.items():
        for pattern, renames in RENAMED.items():
            for old, new in renames if re.fullmatch(pattern, path) else []:
                name = re.sub(old, new, name)
        if "LLC_" not in name:
            assert code(native)[0] == theirs[name], name


@pytest.mark.parametrize("zen, pmu", enumerate([
    "amd64_fam17h_zen1", "amd64_fam17h_zen2", "amd64_fam19h_zen3", "amd64_fam19h_zen4",
    "amd64_fam1ah_zen5"], 1))
def test_zens_unit_masks_are_the_kernels(tree, zen, pmu):
    bits = {}
    for config in core_codes(tree / f"x86/amdzen{zen}").values():
        bits[config & ~0xff00] = bits.get(config & ~0xff00, 0) | config
    ours = {name: code(native)[0] for name, native in builtin_natives(pmu, "amd").items()}
    assert len(ours) > 15
    # For Zen 1 the kernel's file lists no unit masks of this event; its driver sets them all.
    unlisted = 0x785 if zen == 1 else None
    assert [name for name, config in ours.items()
            if config & ~bits[config & ~0xff00] and config != unlisted] == []


def test_the_kernels_name_for_hbm_controllers(folder):
    write_tree(folder, {"a.json": json.dumps([{
        "EventName": "UNC_MCHBM_CAS_COUNT.RD", "Unit": "MCHBM", "EventCode": "0x05"}])})
    event = listed("--pmu", "spr", "--definitions", folder)["UNC_MCHBM_CAS_COUNT.RD"]
    assert '"uncore_hbm"' in event["reason"]
