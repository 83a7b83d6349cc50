"""`coretally model` on planted and public tables, and on runs that the daemon recorded."""
import json
import math
import os
import random
import shutil
import subprocess
import sys

import pytest

import model_tables as tables
from harness import CLIENT, coretally, needs_root, outside_data

INPUTS = ["--cycles", "cycles", "--counters", "loads,misses,idle", "--frequency", "ghz"]


def power(ghz, loads, misses, **_):
    return {"power": 20 + 3 * ghz**3 + 4e-8 * loads + 2e-6 * misses}


@pytest.fixture
def fit(folder):
    """Fits rows into folder/model.json, and gives that document."""
    def run(rows, *flags):
        coretally("model", "fit", tables.write(folder / "train.csv", rows), *flags,
                  "--output", folder / "model.json")
        return json.loads((folder / "model.json").read_text())
    return run


@pytest.fixture
def predict(folder):
    def run(rows, *flags):
        return json.loads(coretally("model", "predict", folder / "model.json",
                                    tables.write(folder / "test.csv", rows), "--json",
                                    *flags).stdout)
    return run


def terms(model):
    return {term["formula"]: term["coefficient"] for term in model["terms"]}


def refusal(*args):
    done = coretally("model", *args, check=False)
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


def test_published_fit_is_reproduced(fit, predict):
    train, test = tables.hold_out(tables.read(outside_data(tables.POWMON)))
    model = fit(train, *tables.POWMON_FLAGS, "--form", "mummi", "--no-selection")["models"][0]
    assert terms(model) == pytest.approx({
        "1": 0.083992, "f^3": 0.341364,
        "Average A15 Event 0x1b / Average A15 CycleCount": 0.297938,
        "Average A15 Event 0x6a / Average A15 CycleCount": 17.738831}, abs=1e-6)
    assert tables.error_percent(predict(test)["predictions"], test,
                                "Power A15") == pytest.approx(43.41, abs=0.01)


@pytest.mark.parametrize("name, flags, group, plain, limit", [
    (tables.POWMON, tables.POWMON_FLAGS, "Workload Name", 7.55, 3.75),
    (tables.KEPLER, tables.KEPLER_FLAGS, None, 11.53, 8)], ids=["powmon", "kepler"])
def test_error_on_public_data(fit, predict, name, flags, group, plain, limit):
    train, test = tables.hold_out(tables.read(outside_data(name)), group)
    fit(train, *flags, "--form", "rate", "--no-selection")
    assert tables.error_percent(predict(test)["predictions"], test,
                                flags[1]) == pytest.approx(plain, abs=0.01)
    model = fit(train, *flags, *(["--group", group] if group else []))["models"][0]
    error = tables.error_percent(predict(test)["predictions"], test, flags[1])
    assert error < limit
    assert model["error_percent"] == pytest.approx(error, rel=0.3)


def test_planted_power_is_recovered_and_ranked(fit):
    model = fit(tables.planted(300, power), "--target", "power", *INPUTS)["models"][0]
    assert terms(model) == pytest.approx({"1": 20, "f^3": 3, "loads": 4e-8, "misses": 2e-6},
                                         rel=0.03)
    assert [entry["counter"] for entry in model["ranking"]] == ["loads", "misses"]
    assert model["error_percent"] == pytest.approx(0.8, abs=0.15)
    assert model["mean_error_percent"] > 15


def test_planted_runtime_is_recovered(fit):
    def law(ghz, cores, loads, misses, **_):
        return {"runtime": 2 + 5e-8 * loads / ghz / cores + 1e-6 * misses}
    model = fit(tables.planted(300, law), "--target", "runtime", *INPUTS, "--cores", "cores")
    assert terms(model["models"][0]) == pytest.approx(
        {"1": 2, "loads / f / cores": 5e-8, "misses": 1e-6}, rel=0.03)


@pytest.mark.parametrize("form", ["mummi", "per-cycle"])
@pytest.mark.parametrize("target", ["runtime", "nruntime"])
def test_planted_time_per_cycle_is_recovered(fit, form, target):
    def law(ghz, cycles, misses, **_):
        each = 1e-10 + 1e-9 / ghz + 8e-8 * misses / cycles
        return {"runtime": each * cycles, "nruntime": each}
    model = fit(tables.planted(100, law, noise=0), "--target", target, *INPUTS, "--form", form)
    assert terms(model["models"][0]) == pytest.approx(
        {"1": 1e-10, "1 / f": 1e-9, "misses / cycles": 8e-8}, rel=1e-6, abs=0)


def test_faulty_rows_do_not_bend_the_fit(fit, predict):
    rows = tables.planted(300, power)
    for row, (name, factor) in zip(rows[::20], 3 * [("power", 1e-3), ("power", 0), ("power", 50),
                                                    ("misses", 1e7), ("cycles", 0)]):
        row[name] *= factor
    assert "faulty readings" in fit(rows, "--target", "power", *INPUTS)["models"][0]["notes"][0]
    test = tables.planted(100, power, seed=2, noise=0)
    assert tables.error_percent(predict(test)["predictions"], test, "power") < 0.5


def test_cancelling_terms_do_not_run_wild(fit, predict):
    """Costs that cancel while two counters move together, and no longer once they part."""
    rows = tables.planted(200, lambda loads, idle, **_: {
        "misses": loads * (1 + idle / 1e6), "power": 20 + 2e-3 * loads**0.5 + 1e-3 * idle}, noise=0)
    model = fit(rows, "--target", "power", "--counters", "loads,misses")["models"][0]
    assert model["error_percent"] < 2
    parted = [rows[0] | {"misses": rows[0]["loads"] * share} for share in (0.9, 1.05)]
    answer = predict(parted)
    assert answer["predictions"] == pytest.approx(2 * [rows[0]["power"]], rel=0.35)
    assert answer["outside_range"] == [True, True]


def test_frequencies_above_the_trained_ones(fit, predict):
    rows = tables.read(outside_data(tables.POWMON))
    train, test = tables.beyond(rows, "Frequency A15", 1000)
    fit(train, *tables.POWMON_FLAGS, "--group", "Workload Name")
    answer = predict(test)
    assert tables.error_percent(answer["predictions"], test, "Power A15") < 20
    assert all(answer["outside_range"])


def test_a_narrow_win_is_averaged_with_the_rate_form(fit, predict):
    def law(ghz, loads, misses, **_):
        return {"power": 20 + 3 * ghz**3 + 1e-3 * loads**0.5 + 1e-6 * misses * ghz}
    model = fit(tables.planted(30, law, seed=2, noise=0.03), "--target", "power",
                *INPUTS)["models"][0]
    assert 10 <= model["rate_percent"] <= 90
    assert len(terms(model)) == len(model["terms"])
    test = tables.planted(100, law, seed=3, noise=0)
    assert tables.error_percent(predict(test)["predictions"], test, "power") < 3


def test_reported_error_is_not_flattered(fit):
    generator = random.Random(4)
    names = [f"c{i}" for i in range(30)]
    rows = [{name: generator.uniform(1, 2) for name in names + ["power"]} for _ in range(45)]
    model = fit(rows, "--target", "power", "--counters", ",".join(names))["models"][0]
    assert model["error_percent"] > 0.95 * model["mean_error_percent"]

    # Each workload's rows give away its power, which says nothing of another workload's.
    rows = [row | {"workload": i} for i, row in enumerate(rows[:8]) for _ in range(6)]
    flags = ["--target", "power", "--counters", ",".join(names[:10])]
    assert fit(rows, *flags)["models"][0]["error_percent"] < 1
    assert fit(rows, *flags, "--group", "workload")["models"][0]["error_percent"] > 10


def test_counts_over_unequal_times(fit, predict):
    def stretch(rows):
        return [row | {name: row[name] * seconds for name in ("cycles", "loads", "misses", "idle")}
                | {"seconds": seconds, "energy": row["power"] * seconds}
                for seconds, row in enumerate(rows, 1)]
    fit(stretch(tables.planted(100, power)), "--target", "power", "--target", "energy", *INPUTS,
        "--duration", "seconds")
    test = stretch(tables.planted(30, power, seed=2, noise=0))
    for target in ("power", "energy"):
        assert tables.error_percent(predict(test, "--target", target)["predictions"], test,
                                    target) < 1


def test_an_energy_that_is_not_named_as_one(fit):
    rows = tables.planted(100, lambda cores, loads, **_: {"pkg0": 30 * cores + 1e-7 * loads},
                          noise=0)
    model = fit(rows, "--target", "pkg0", *INPUTS, "--duration", "cores")["models"][0]
    assert model["times"] == "cores"
    assert terms(model) == pytest.approx({"1": 30, "loads / cores": 1e-7}, rel=1e-6)


def test_mummi_looks_past_counters_that_it_cannot_use(fit):
    train, _ = tables.hold_out(tables.read(outside_data(tables.POWMON)), "Workload Name")
    document = fit(train, *tables.POWMON_FLAGS, "--form", "mummi", "--group", "Workload Name")
    assert document["models"][0]["ranking"]


def test_a_workload_named_sum_is_no_total(fit, predict):
    rows = [{"name": "copy" if i % 2 else ""} | row
            for i, row in enumerate(tables.planted(20, power))]
    rows[-1]["name"] = "sum"
    document = fit(rows, "--target", "power", *INPUTS, "--group", "name")
    assert document["models"][0]["rows"] == 20
    assert document["notes"] == ["name is empty in line 2: all such rows are one group"]
    total = {name: "Sum" if name == "name" else sum(row[name] for row in rows) for name in rows[0]}
    answer = predict(rows + [total])
    assert len(answer["predictions"]) == 20
    assert answer["notes"] == ["line 22 sums up the others, and was left out"]


def test_counts_far_from_the_trained_ones_are_flagged(fit, predict):
    rows = tables.planted(100, lambda cycles, loads, **_: {"power": 5 + 40 * loads / cycles})
    assert fit(rows, "--target", "power", *INPUTS)["models"][0]["form"] in ("per-cycle", "mummi")
    scaled = rows[0] | {name: 100 * rows[0][name] for name in ("cycles", "loads", "misses", "idle")}
    assert predict([rows[0], scaled, rows[0] | {"idle": 1e9}])["outside_range"] == [
        False, True, True]


def test_awkward_columns_are_handled_and_reported(fit):
    rows = [row | {"flat": 7, "twin": row["loads"], "rare": "" if i % 10 else i,
                   "misses": row["misses"] if i % 10 else ""}
            for i, row in enumerate(tables.planted(200, power))]
    document = fit(rows, "--target", "power", *INPUTS, "--counters", "flat,twin,rare")
    assert sorted(document["notes"]) == [
        "flat is constant, so its effect cannot be learnt",
        "misses is empty in 20 of 200 rows (first in line 2): those rows were left out",
        "rare is empty in 180 of 200 rows (first in line 3): the column was left out",
        "twin is a duplicate or a multiple of loads, and was left out"]
    assert document["models"][0]["rows"] == 180
    assert terms(document["models"][0])["loads"] == pytest.approx(4e-8, rel=0.03)


@pytest.mark.parametrize("name, value", [
    ("misses", -1), ("loads", -3.5e8), ("loads", 2**64 - 1), ("misses", "<not counted>"),
    ("cycles", "<not supported>"), ("cycles", 0), ("cycles", -1), ("ghz", 0), ("cores", -1),
    ("seconds", 0), ("power", 0), ("power", -1)])
def test_an_impossible_value_is_no_measurement(fit, name, value):
    rows = [row | {"seconds": 2} for row in tables.planted(24, power)]
    flags = ["--target", "power", *INPUTS, "--duration", "seconds", "--cores", "cores"]
    document = fit(rows[:5] + [rows[0] | {name: value}] + rows[5:], *flags)
    assert document["notes"][0].startswith(name) and "line 7" in document["notes"][0]
    assert document["models"] == fit(rows, *flags)["models"]


def test_an_impossible_value_gets_no_prediction(fit, predict):
    rows = tables.planted(60, power)
    fit(rows, "--target", "power", *INPUTS)
    idle = rows[0] | {"cycles": 0, "loads": 0, "misses": 0, "idle": 0}
    answer = predict([idle, rows[0] | {"misses": -1}])
    assert answer["predictions"] == [pytest.approx(power(**idle)["power"], rel=0.03), None]
    assert answer["notes"] == [
        "misses cannot be -1 (as in line 3): 1 such cell was taken as not measured"]


def test_units_of_frequency(fit, predict, folder):
    rows = tables.planted(60, power)
    fit([row | {"ghz": row["ghz"] * 1000} for row in rows], "--target", "power", *INPUTS)
    answer = predict([rows[0] | {"ghz": ghz} for ghz in (1600, 1.6, 1.6e6, 1.6e9)])
    assert answer["predictions"] == pytest.approx(4 * answer["predictions"][:1])
    assert "1.6 (first in line 3) was read as 1.6 GHz" in answer["notes"][0]
    for factor in (1e3, 1e-3):
        mixed = rows[:7] + [rows[7] | {"ghz": rows[7]["ghz"] * factor}] + rows[8:]
        text = refusal("fit", tables.write(folder / "t.csv", mixed), "--target", "power", *INPUTS)
        assert 'line 9, column "ghz"' in text and "one unit" in text


def test_what_if_is_in_seconds_watts_and_joules(fit, folder):
    rows = tables.planted(30, lambda loads, **_: {"time/ms": loads / 1e5, "power": 2 + loads / 1e8},
                          noise=0)
    document = fit([row | {"power": f"{row['power']} kW"} for row in rows], "--target", "time/ms",
                   "--target", "power", *INPUTS)
    loads, = [each["typical"] for each in document["inputs"] if each["name"] == "loads"]
    answer = json.loads(coretally("model", "what-if", folder / "model.json", "--json").stdout)
    seconds, watts = loads / 1e8, 2000 + loads / 1e5
    assert [answer[key]["before"] for key in ("runtime_s", "power_w", "energy_j")] == pytest.approx(
        [seconds, watts, seconds * watts], rel=1e-4)


def test_a_spreadsheets_table_gives_the_same_model(fit, folder):
    clean = fit(tables.planted(40, power), "--target", "power", *INPUTS)
    lines = (folder / "train.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
    (folder / "saved.csv").write_text(
        "\r\n".join(["\ufeffPower of runs;;;", "", lines[0].upper(), ";;;;;;", *lines[1:], ""]))
    saved = json.loads(coretally("model", "fit", folder / "saved.csv", "--target", "power",
                                 *INPUTS, "--json").stdout)
    assert saved["models"] == clean["models"]


def test_predictions_say_when_they_are_unsound(fit, predict, folder):
    rows = tables.planted(100, power)
    fit([row | {"ghz": row["ghz"] * 1e6} for row in rows], "--target", "power", *INPUTS)
    answer = predict([rows[0], rows[0] | {"loads": 5e9}, rows[0] | {"ghz": 3},
                      rows[0] | {"misses": ""}])
    assert answer["predictions"][0] == pytest.approx(rows[0]["power"], rel=0.03)
    assert answer["predictions"][3] is None
    assert answer["outside_range"] == [False, True, True, False]
    assert [warning["line"] for warning in answer["warnings"]] == [3, 4, 5]
    text = coretally("model", "predict", folder / "model.json", folder / "test.csv").stdout
    assert "loads is 5e+09, outside the trained" in text and "misses has no value" in text


def test_limits_are_stated(fit, predict):
    rows = tables.planted(12, power)
    assert "partly luck" in fit(rows, "--target", "power", *INPUTS)["models"][0]["notes"][-1]
    answer = predict(1001 * [rows[0] | {"ghz": 4}])
    assert len(answer["warnings"]) == 1000
    assert answer["notes"] == ["1001 rows have a warning, and only the first 1000 are given"]


def test_a_product_of_powers_is_recovered(fit):
    def law(ghz, loads, misses, **_):
        return {"runtime": 1e-7 * loads**0.7 * misses**0.4 / ghz**0.6}
    document = fit(tables.planted(100, law), "--target", "runtime", *INPUTS)
    assert document["version"] == 2
    assert terms(document["models"][0]) == pytest.approx(
        {"1": math.log(1e-7), "loads": 0.7, "misses": 0.4, "f": -0.6}, rel=0.02)


def test_refusals_name_the_cause(folder):
    table = tables.write(folder / "t.csv", tables.planted(5, power))
    assert "needs at least 6" in refusal("fit", table, "--target", "power", *INPUTS)
    assert 'line 1: there is no column "watts"' in refusal("fit", table, "--target", "watts",
                                                           *INPUTS)
    assert "overwrite" in refusal("fit", table, "--target", "power", *INPUTS, "--output", table)
    assert "--form takes" in refusal("fit", table, "--target", "power", *INPUTS, "--form", "x")
    assert "not a model file" in refusal("predict", table, table)
    table.write_text(table.read_text() + "1,2,3\n")
    assert "line 7: the row has 3 cells" in refusal("fit", table, "--target", "power", *INPUTS)


def test_only_a_fit_loads_lapack():
    assert "lapack" not in subprocess.check_output(["ldd", CLIENT], text=True)


def memory_bound(ghz, cores, instructions, misses):
    """A run of a program that waits 50 ns for each miss, whatever the frequency."""
    cpu_s = instructions / 2e9 / ghz + 50e-9 * misses
    runtime_s = cpu_s / cores
    watts = 40 + 8 * ghz**3 + 1e-7 * misses / runtime_s
    return {"runtime_s": runtime_s, "cpu_s": cpu_s, "threads": cores,
            "counters": {"cycles": round(cpu_s * ghz * 1e9), "instructions": instructions,
                         "cache-misses": misses, "ref-cycles": round(cpu_s * 2e9)},
            "energy_j": {"package": watts * runtime_s, "node": (watts + 30) * runtime_s}}


def recorded_runs():
    generator = random.Random(1)
    return [{"id": str(i), "host": "n01", "uid": 1000, "app": "a b", "state": "finished",
             "exit_code": 0, "start": f"2025-01-01T00:{i:02}:00Z", "end": "2025-01-01T02:00:00Z"}
            | memory_bound(generator.choice([1.2, 1.6, 2.0, 2.4]), generator.choice([2, 4, 8]),
                           generator.randrange(10**12, 2 * 10**12),
                           generator.randrange(10**9, 10**10)) for i in range(60)]


@needs_root
def test_an_ordinary_users_model_is_of_their_runs_and_is_not_stored(daemon, folder):
    runs = [run | {"uid": 1234} if i < 20 else run for i, run in enumerate(recorded_runs())]
    daemon.call("POST", "/v1/import", "\n".join(map(json.dumps, runs)))
    done = subprocess.run(
        [shutil.copy(CLIENT, folder), "--socket", daemon.socket, "model", "fit", "--app", "a b",
         "--json"], text=True, user=1234, group=1234, extra_groups=[], capture_output=True, cwd="/")
    assert done.returncode == 0, done.stderr
    assert "only admins' models; keep this one with --output" in done.stderr
    assert json.loads(done.stdout)["models"][0]["rows"] == 20
    assert daemon.request("GET", "/v1/apps/a%20b/model").status == 404


def test_an_applications_model_is_stored_and_answers_what_if(daemon, folder):
    runs = recorded_runs()
    runs[0] |= {"exit_code": 1, "runtime_s": 1}
    daemon.call("POST", "/v1/import", "\n".join(map(json.dumps, runs)))
    assert "failed were left out: 1" in daemon.client("model", "fit", "--app", "a b").stdout

    document = daemon.get("/v1/apps/a%20b/model")
    assert [model["target"] for model in document["models"]] == [
        "runtime_s", "power_sys", "power_cpu"]
    typical = {each["name"]: each["typical"] for each in document["inputs"]}
    misses, = [name for name in typical if "miss" in name or name.endswith("tcm")]

    def truth(ghz=typical["frequency"], cores=typical["cores"], share=1):
        return memory_bound(ghz, cores, typical["papi_tot_ins"], share * typical[misses])
    for query, run in [("frequency=1.6", truth(ghz=1.6)), ("cores=2", truth(cores=2)),
                       (f"change={misses}=-30", truth(share=0.7))]:
        answer = daemon.get(f"/v1/apps/a%20b/model?{query}")["what_if"]
        assert answer["runtime_s"]["after"] == pytest.approx(run["runtime_s"], rel=1e-3), query
        assert answer["energy_j"]["after"] == pytest.approx(run["energy_j"]["node"], rel=1e-3)

    advice = json.loads(daemon.client("model", "what-if", "--app", "a b", "--slowdown", "20",
                                      "--json").stdout)["advice"]
    allowed = [ghz / 10 for ghz in range(12, 25)
               if truth(ghz / 10)["runtime_s"] <= 1.2 * truth()["runtime_s"]]
    assert advice["frequency_ghz"] == pytest.approx(
        min(allowed, key=lambda ghz: truth(ghz)["energy_j"]["node"]))
    text = daemon.client("model", "what-if", "--app", "a b", "--cores", 2).stdout
    assert "energy (J)" in text and text.count("\nruntime_s ") == 1
    assert "/ f / cores" in daemon.client("model", "show", "--app", "a b").stdout


def test_runtime_of_a_real_program(start_daemon, folder):
    # A shared PMU may miss a run this short, which the fit would then leave out.
    daemon = start_daemon("--events", "page-faults,context-switches")
    program = "import sys; sorted(str(i) for i in range(50000 * int(sys.argv[1])))"
    for rounds in (1, 6, 2, 8, 3, 10, 4, 12, 5, 7):
        # On a busy machine a short run may show no busy thread. Its one CPU then gives `cores`.
        daemon.client("run", "--app", "sort", "--", sys.executable, "-S", "-c", program, rounds,
                      preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]))
        if rounds == 2:
            assert "at least 6" in daemon.client("model", "fit", "--app", "sort",
                                                 check=False).stderr
    document = json.loads(daemon.client("model", "fit", "--app", "sort", "--json").stdout)
    assert document["models"][0]["rows"] == 10
    assert terms(daemon.get("/v1/apps/sort/model")["models"][0]) == pytest.approx(
        terms(document["models"][0]), rel=1e-12)

    # How close it comes depends on the machine's load, and is left to the benchmark.
    (folder / "runs.csv").write_text(daemon.request("GET", "/v1/apps/sort/runs?format=csv").text)
    predictions = json.loads(daemon.client("model", "predict", "--app", "sort", folder / "runs.csv",
                                           "--json").stdout)["predictions"]
    runs = tables.read(folder / "runs.csv")
    means = [sum(float(run["runtime_s"]) for run in runs) / len(runs)] * len(runs)
    assert (tables.error_percent(predictions, runs, "runtime_s")
            < 1.2 * tables.error_percent(means, runs, "runtime_s"))


@needs_root
def test_perf_stats_own_intervals_are_a_table(folder):
    """Its task-clock and cpu-clock count the same thing, in milliseconds and nanoseconds."""
    log, clock = folder / "perf.csv", "software/config=1,period=0/"
    work = "import time\nfor n in range(12):\n time.sleep(0.03); sum(range(40000 * (n % 4 + 1)))"
    subprocess.run(["perf", "stat", "-x,", "-I", "20", "-o", log, "-e", f"task-clock,{clock}", "--",
                    sys.executable, "-c", work], check=True)
    coretally("model", "fit", log, "--target", "task-clock", "--kind", "other", "--form", "linear",
              "--counters", f'"{clock}"', "--output", folder / "model.json")
    (folder / "new.csv").write_text(f'"{clock}"\n5000000\n')
    predicted = coretally("model", "predict", folder / "model.json", folder / "new.csv").stdout
    assert float(predicted.split()[-1].split(",")[-1]) == pytest.approx(5, rel=0.05)
