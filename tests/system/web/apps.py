"""Applications: profiles, comparisons, scaling and models."""
import random
import re

from records import import_records, numa_matrix, record


def test_profiles_of_applications_and_a_comparison(site, page, visit):
    assert "Where all their time went" in visit(site, "apps")
    app = page.follow("lmp")
    assert "PairLJCut" in app and re.search(r"Only in part: [\d.]+% of the CPU time", app)
    page.go("jobs/481777")
    assert "Give the ids of two jobs" in page.follow("Compare with another")
    page.submit("b", "481778")
    text = page.settle()
    said = re.search(r"(?s)B took.*?chance\.", site.client("compare", 481777, 481778).stdout)[0]
    assert " ".join(said.split()) in text and "LAMMPS_NS::PairLJCut::compute" in text
    assert page.rows()[0] == {"Of a run": "Runtime", "A": "2h 08m", "B": "1h 42m", "Change": "-20%"}
    page.set_zone("Europe/Berlin")
    assert "B took" in page.go("compare?app=lmp&a=..2026-12-30&b=2026-12-30..")
    assert page.js("here().query.b") == "2026-12-29T23:00:00Z.."
    assert "There is no job" in page.go("compare?a=481777&b=absent", refused=True)


def scaling_study(app):
    noise = random.Random(6)
    runs = []
    for number, threads in enumerate([1, 2, 4, 8, 16, 32, 64] * 4):
        misses = noise.uniform(1e9, 4e9)
        runtime_s = 600 / threads + 12 + threads / 3 + misses / 1e9
        cycles = 2e9 * runtime_s * threads
        runs.append(record(
            f"{4600 + number}", app, runtime_s, ranks=1, threads=threads, cpu_count=threads,
            cpu_s=runtime_s * threads * 0.97, tags={"size": "large"},
            counters={"cycles": cycles, "instructions": 1.8e12, "cache-misses": misses},
            energy_j={"package": runtime_s * (70 + 3.5 * threads)}))
    return runs


def test_scaling_model_and_matrix(daemon, page, visit, folder):
    runs = scaling_study("lmp")
    for run in runs:
        run["counters"]["PAPI_TOT_CYC"] = run["counters"].pop("cycles")
        run["counters"]["LONGEST_LAT_CACHE.MISS"] = run["counters"].pop("cache-misses")
    import_records(daemon, runs)
    daemon.client("model", "fit", "--app", "lmp", "--output", folder / "model.json")
    daemon.call("PUT", "/v1/bandwidth", numa_matrix(8, 4))

    app = visit(daemon, "apps/lmp")
    assert "32 threads fastest" in app and "papi" not in app.lower() and page.count("canvas") == 3
    page.submit("change", "cache-misses=-20")
    answer = page.settle()
    assert "A typical run" in answer and "Energy of the run" in answer
    page.picture("app")
    assert "Speed-up" not in page.choose("The problem", "weak")
    assert "Waste by user" in page.follow("Applications")
    assert "30,300" in page.follow("Bandwidth") and page.count(".matrix td") == 3 * 64
    page.picture("bandwidth")

    def model(target, kind, **shares):
        return {"target": target, "kind": kind,
                "terms": [{"coefficient": 1, "input": "PAPI_TOT_CYC"}],
                "ranking": [{"counter": name, "share_percent": share}
                            for name, share in shares.items()]}
    daemon.call("PUT", "/v1/apps/lmp/model", {
        "version": 1, "models": [model("runtime_s", "runtime", PAPI_TOT_CYC=100)],
        "inputs": [{"name": "PAPI_TOT_CYC", "role": "cycles", "least": 1, "most": 9, "typical": 5}],
        "cycles": {**model("PAPI_TOT_CYC", "other", PAPI_TOT_INS=70, PAPI_L3_TCM=30),
                   "terms": [{"coefficient": 1}]}})
    app = page.go("apps/lmp")
    assert re.search(r"Runtime\s+Instructions 70%\s*Last-level cache misses 30%", app), app
    assert "Predict\n" not in app and "Record runs at other sizes" in app
