"""What-if against planted laws, through `coretally model` and the daemon's route."""
import json
from pathlib import Path

import pytest

import model_tables as tables
from harness import coretally
from planted_laws import Law, questions, typical_run
from records import import_records

FEWER_MISSES = ("--change", "cache-misses=-20")


class Product(Law):
    def seconds(self, run):
        return (40 * (run["instructions"] / 1e11)**0.7 * (run["cache-misses"] / 2.5e8)**0.45
                * (2 / run["frequency"])**0.6 / run["cores"]**0.8)


@pytest.fixture
def fit(folder):
    """Fits a table of the law's runs, and gives the run that a what-if starts from."""
    def run(law, *flags, seed=1, edit=lambda row: row):
        table = tables.write(folder / "runs.csv", [edit(row) for row in law.rows(seed)])
        return typical_run(json.loads(coretally(
            "model", "fit", table, *law.flags(), *flags, "--json", "--output",
            folder / "model.json").stdout))
    return run


@pytest.fixture
def ask(folder):
    return lambda *flags: json.loads(
        coretally("model", "what-if", folder / "model.json", *flags, "--json").stdout)


def with_fewer_misses(run):
    return run | {"cache-misses": 0.8 * run["cache-misses"]}


def check(law, before, after, answer):
    """The runtime is known, and whatever has a figure is right to within its margin."""
    assert answer["runtime_s"]["change_percent"] is not None, answer["warnings"]
    for name, truth in law.effects(before, after).items():
        effect = answer[name]
        assert (effect["change_percent"] is None) == bool(effect["reason"])
        if not effect["reason"]:
            assert effect["change_percent"] == pytest.approx(
                truth, abs=effect["margin_percent"] + 0.7), (name, law)


def test_fewer_misses_save_their_time_and_no_work(daemon):
    """Half a cycle an instruction and 60 ns a miss, where the misses take 37% of the time."""
    law = Law(l2_scatter=0.5)
    import_records(daemon, law.records("solver"))
    daemon.client("model", "fit", "--app", "solver")
    start = "instructions=1e11,cache-misses=2.447e8"
    answer = daemon.get(f"/v1/apps/solver/model?change=cache-misses=-20&from={start}")["what_if"]
    assert answer["runtime_s"]["before"] == pytest.approx(25 + 14.682, rel=1e-4)
    assert answer["runtime_s"]["change_percent"] == pytest.approx(-7.4, abs=0.01)
    assert {each["name"] for each in answer["inputs"]} == {
        "cache-misses", "papi_tot_cyc", "runtime_s"}
    text = daemon.client("model", "what-if", "--app", "solver", *FEWER_MISSES, "--from", start)
    assert "-7.4%  +/-0.0" in text.stdout


def test_drawn_laws_through_the_daemon(daemon):
    for seed in range(12):
        law = Law.drawn(seed)
        import_records(daemon, law.records(f"law{seed}", seed))
        before = typical_run(json.loads(
            daemon.client("model", "fit", "--app", f"law{seed}", "--json").stdout))
        for key, value, after in questions(law, before):
            answer = daemon.get(f"/v1/apps/law{seed}/model?{key}={value}")["what_if"]
            if law.sizes == 1 and value.startswith("instructions"):
                assert answer["runtime_s"]["after"] is None
            else:
                check(law, before, after, answer)


@pytest.mark.parametrize("law, flags", [
    (Law(noise=0.01, stalls=True, frequencies=(1.2, 1.6, 2.4)), []),
    (Law(noise=0.02, sizes=1, miss_range=2), []),
    (Law(noise=0.01), ["--form", "mummi"]),
    (Product(noise=0.005, sizes=30, frequencies=(1.2, 1.6, 2.4), cores=(2, 4, 8)), [])],
    ids=["stall cycles", "one problem size", "mummi", "product"])
def test_laws_in_a_table(fit, ask, law, flags):
    before = fit(law, *flags)
    answer = ask(*FEWER_MISSES)
    check(law, before, with_fewer_misses(before), answer)
    assert answer["runtime_s"]["margin_percent"] < 3


@pytest.mark.parametrize("law, why", [
    (Law(miss_range=1), "record"),
    (Law(miss_range=1, noise=0.005), "moved too closely with instructions"),
    (Law(miss_range=1.02, noise=0.02), "moved too closely with instructions"),
    (Law(miss_range=1, sizes=1, noise=0.01), "varied too little"),
    (Law(miss_range=1.3, noise=0.15, runs=12), "record")],
    ids=["exactly in step", "in step with the work", "nearly so", "constant", "few noisy runs"])
def test_an_effect_that_the_runs_do_not_show_gets_no_figure(fit, ask, folder, law, why):
    fit(law)
    answer = ask(*FEWER_MISSES)
    for effect in answer["runtime_s"], answer["energy_j"]:
        assert effect["before"] > 0 and effect["after"] is effect["change_percent"] is None
        assert why in effect["reason"]
    assert [each["name"] for each in answer["inputs"]] == ["cache-misses"]
    assert "not known" in coretally("model", "what-if", folder / "model.json", *FEWER_MISSES).stdout


def test_counters_that_never_part_change_together(fit, ask):
    law = Law(noise=0.01, l2_scatter=0)
    before = fit(law)
    answer = ask(*FEWER_MISSES)
    check(law, before, with_fewer_misses(before), answer)
    assert {each["name"] for each in answer["inputs"] if each["cause"] == "correlated"} == {
        "l2-misses"}
    assert any("changing both" in warning for warning in answer["warnings"])
    assert ask("--change", "cache-misses=-20,l2-misses=0")["runtime_s"]["after"] is None


def test_no_advice_where_the_frequency_changed_with_the_problem(fit, ask):
    law = Law(noise=0.03, sizes=1, miss_range=1, runs=20, frequencies=(1.2, 2.4))
    fit(law, edit=lambda row: row | {"instructions": row["instructions"] * row["frequency"]})
    answer = ask("--slowdown", "50")
    assert answer["advice"] is None
    assert any("no advice on frequency" in warning for warning in answer["warnings"])


def test_a_file_of_release_0_1_0(daemon):
    """That release fitted it to Law().records(), and made fewer misses cost time."""
    document = json.loads((Path(__file__).parent / "model_0.1.0.json").read_text())
    daemon.call("PUT", "/v1/apps/old/model", document)
    answer = daemon.get("/v1/apps/old/model?change=cache-misses=-20")["what_if"]
    before = typical_run(document)
    truth = Law().effects(before, with_fewer_misses(before))
    for name, percent in truth.items():
        assert answer[name]["change_percent"] == pytest.approx(percent, abs=0.01)
    assert answer["runtime_s"]["margin_percent"] is None
    assert any("fit it again" in warning for warning in answer["warnings"])
