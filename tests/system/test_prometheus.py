"""The shipped Prometheus files, with the real engines on loopback."""
import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import ROOT, wait_for
from metered import start_metered

SHIPPED = ROOT / "config/prometheus"
# A scripted job has no processes, and so none of these. Made-up series check their panels.
OF_PROCESSES = "memory_bytes", "memory_of_limit", "read_bytes", "written_bytes", "io_wait"


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def reserved_address():
    """One that the kernel gives to no other test, but an engine can listen on."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def running(folder, *command):
    with open(folder / f"{command[0]}.log", "w") as log, \
            subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield
        finally:
            process.kill()


def query(address, expression):
    """The samples as (labels, value); none while the engine is starting."""
    url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
    try:
        with urllib.request.urlopen(url, timeout=30) as answer:
            return [(each["metric"], float(each["value"][1]))
                    for each in json.load(answer)["data"]["result"]]
    except OSError as error:
        assert getattr(error, "code", 503) == 503, expression
        return []


def configure(folder, daemons):
    """Copies the shipped files, changing only the targets and intervals."""
    for name in "prometheus.yml", "coretally.rules.yml", "coretally.alerts.yml":
        text = re.sub(r"interval: \w+", "interval: 500ms", (SHIPPED / name).read_text())
        (folder / name).write_text(text)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["scrape_configs"][0]["static_configs"] = [
        {"targets": [f"127.0.0.1:{daemon.port}" for daemon in daemons]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))


@contextlib.contextmanager
def engines(folder):
    with reserved_address() as prometheus, reserved_address() as victoria, \
            reserved_address() as vmalert, \
            running(folder, "prometheus", f"--config.file={folder}/prometheus.yml",
                    f"--web.listen-address={prometheus}", f"--storage.tsdb.path={folder}/prom"), \
            running(folder, "victoria-metrics", f"-httpListenAddr={victoria}",
                    f"-storageDataPath={folder}/vm", f"-promscrape.config={folder}/prometheus.yml",
                    "-promscrape.config.strictParse=false", "-search.latencyOffset=3s",
                    "-search.disableCache", "-search.minStalenessInterval=1m"), \
            running(folder, "vmalert", f"-httpListenAddr={vmalert}",
                    f"-rule={folder}/coretally.*.yml", "-evaluationInterval=1s",
                    f"-datasource.url=http://{victoria}", f"-remoteWrite.url=http://{victoria}",
                    f"-notifier.url=http://{victoria}", "-remoteWrite.flushInterval=500ms"):
        yield prometheus, victoria


def check_dashboard(address, job):
    """Each query gives lines, and its legend tells them apart."""
    dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
    for target in (target for panel in dashboard["panels"] for target in panel.get("targets", [])):
        if any(name in target["expr"] for name in OF_PROCESSES):
            continue
        lines = wait_for(lambda: query(address, target["expr"].replace("$job_id", job)), 90)
        names = re.findall(r"{{(\w+)}}", target["legendFormat"])
        assert len({tuple(labels[name] for name in names) for labels, _ in lines}) == len(lines)
    menu = dashboard["templating"]["list"][-1]["query"]
    series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", menu).groups()
    assert {labels[label] for labels, _ in wait_for(lambda: query(address, series), 90)} == {job}


def test_the_rules():
    promtool("check", "config", SHIPPED / "prometheus.yml")
    promtool("test", "rules", ROOT / "tests/system/prometheus_rules.yml")


def run_series(node, start, minutes, key=1, cpus=1, user="ann", without=(), hidden=()):
    """What a daemon shows, a scrape a minute, of a run that keeps `cpus` busy from minute `start`.
    It stays for five minutes after its end. The scrapes in `hidden` fail."""
    labels = f'instance="{node}",job_id="7",run_key="{key}",app="lmp",user="{user}",scope="system"'
    figures = {"running": lambda s: int(s < 60 * minutes),
               "start_time_seconds": lambda s: 60 * start,
               "runtime_seconds_total": lambda s: s, "cpu_seconds_total": lambda s: cpus * s,
               'events_total,event="cycles"': lambda s: 10 * cpus * s,
               'events_total,event="instructions"': lambda s: 20 * cpus * s,
               'energy_joules_total,domain="package"': lambda s: 50 * s}
    return [{"series": "coretally_job_%s{%s}" % (name.split(",")[0],
                                                 ",".join([labels, *name.split(",")[1:]])),
             "values": " ".join(["_"] * start + [
                 "stale" if start + age in hidden else str(figure(60 * min(age, minutes)))
                 for age in range(minutes + 5)] + ["stale"])}
            for name, figure in figures.items() if not any(word in name for word in without)]


def panel_query(title):
    panel, = [panel for panel in json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
              if panel["title"] == title]
    return panel["targets"][0]["expr"].replace("$job_id", "7")


def test_totals_end_on_the_whole_job(folder):
    cases = {
        "series expire a scrape apart": (
            run_series("a", 0, 5) + run_series("b", 1, 5),
            {"cpu_seconds:sum": 600, "nodes:count": 2, "energy_joules:sum": 30000,
             "node_imbalance:ratio": 1, "energy_coverage:ratio": 1}),
        "the batch node runs 10 minutes longer": (
            run_series("a", 0, 15) + run_series("b", 0, 5),
            {"cpu_seconds:sum": 1200, "nodes:count": 2, 'events:sum{event="cycles"}': 12000,
             "node_imbalance:ratio": 1.5, "runtime_seconds:max": 900}),
        "it runs hours longer": (run_series("a", 0, 150) + run_series("b", 0, 5),
                                 {"cpu_seconds:sum": 9300}),
        "steps use one node after another": (
            run_series("a", 0, 30) + run_series("b", 1, 5) + run_series("c", 20, 5),
            {"cpu_seconds:sum": 2400, "nodes:count": 3}),
        "scrapes fail, and a node goes down for good": (
            run_series("a", 0, 40, hidden=range(12, 30))
            + run_series("b", 0, 40, hidden=range(6, 50)), {"cpu_seconds:sum": 2700}),
        "it is requeued at once on other nodes": (
            run_series("a", 0, 10) + run_series("b", 0, 10) + run_series("a", 11, 20, key=2)
            + run_series("c", 11, 5), {"cpu_seconds:sum": 1500, "nodes:count": 2}),
        "a run's owner becomes known": (
            run_series("a", 0, 20) + run_series("b", 0, 5, user="root", hidden=range(2, 10))
            + run_series("b", 0, 5, hidden=range(2)), {'cpu_seconds:sum{user="ann"}': 1500}),
        "a node lacks a meter and an event": (
            run_series("a", 0, 5) + run_series("b", 0, 5, without=["energy", "instructions"]),
            {"ipc:ratio": 2, "energy_coverage:ratio": 0.5,
             'events_coverage:ratio{event="instructions"}': 0.5})}

    def check(expression, minute, value):
        return {"expr": f"sum({expression})", "eval_time": f"{minute}m",
                "exp_samples": [{"labels": "{}", "value": value}]}
    tests = [{"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [
        check(f"last_over_time(job_id:coretally_{rule}[1d])",
              max(len(each["values"].split()) for each in series) + 2, value)
        for rule, value in finals.items()]} for name, (series, finals) in cases.items()]
    tests[1]["promql_expr_test"] += [check(panel_query("CPU time so far"), 19, 1200),
                                     check("app:coretally_cpu_seconds:sum1h", 20, 1200)]
    tests[-1]["promql_expr_test"] += [
        check("app:coretally_ipc:rate5m", 4, 2),
        {"expr": f"sum by (domain) ({panel_query('Energy so far')})", "eval_time": "8m",
         "exp_samples": [{"labels": '{domain="package, on some nodes only"}', "value": 15000}]}]
    (folder / "test.yml").write_text(yaml.safe_dump({
        "rule_files": [str(SHIPPED / "coretally.rules.yml")], "evaluation_interval": "1m",
        "group_eval_order": ["coretally-jobs", "coretally-totals"], "tests": tests}))
    promtool("test", "rules", folder / "test.yml")


def test_memory_io_accounts_and_outcomes(folder):
    def series(name, node, job, values, more="", scope="system"):
        return {"series": f'coretally_job_{name}{{instance="{node}",job_id="{job}",run_key="{job}",'
                          f'user="ann",scope="{scope}"{more}}}', "values": values}

    def run(node, job, memory, wait, account, running="1x40", **options):
        return [series(name, node, job, *rest, **options) for name, *rest in [
            ("running", running), ("runtime_seconds_total", "0+60x40"), ("cpus", "4x40"),
            ("cpu_seconds_total", "0+90x40"), ("memory_bytes", f"{memory}x40"),
            ("memory_limit_bytes", "100x40"), ("io_wait_seconds_total", f"0+{wait}x40"),
            ("read_bytes_total", "0+600x40"), ("written_bytes_total", "0+60x40"),
            ("energy_joules_total", "0+3000x40", ',domain="package"'),
            ("info", "1x40", f',account="{account}",partition="cpu"')]]

    inputs = (run("a", 7, 98, 240, "chem") + run("b", 7, 20, 120, "chem")
              + run("b", 8, 90, 0, "bio") + run("c", 9, 99, 240, "chem", running="0x40")
              + run("c", 10, 99, 240, "chem", scope="user")
              + [series("outcome", node, 9, "1x40", ',outcome="out_of_memory"') for node in "cd"]
              + [series("outcome", "c", 5, "_x9 1x5 stale", ',outcome="completed"')])
    values = {
        panel_query("Share of its memory limit in use"): 0.98, panel_query("Storage I/O"): 20,
        panel_query("Waiting for storage"): 0.75, panel_query("CPUs given, by account"): 12,
        panel_query("Jobs that ended in the last hour"): 2,
        'job_id:coretally_written_bytes:rate5m{job_id="7"}': 2,
        'job_id:coretally_memory_bytes:sum{job_id="7"}': 118,
        'account_partition:coretally_busy_cpus:rate5m{account="chem",partition="cpu"}': 3,
        'account_partition:coretally_power_watts:rate5m{account="bio"}': 50}
    alerts = {"NearMemoryLimit": ("7", "has nearly all of its memory in use", {"scope": "system"}),
              "WaitsForStorage": ("7", "waits for storage half of the time", {"scope": "system"}),
              "RanOutOfMemory": ("9", "ran out of memory", {})}
    (folder / "test.yml").write_text(yaml.safe_dump({
        "rule_files": [str(SHIPPED / f"coretally.{kind}.yml") for kind in ("rules", "alerts")],
        "group_eval_order": ["coretally-jobs", "coretally-totals", "coretally-alerts"],
        "evaluation_interval": "1m", "tests": [{
            "interval": "1m", "input_series": inputs,
            "promql_expr_test": [{"expr": f"round(100 * sum({expression}))", "eval_time": "40m",
                                  "exp_samples": [{"labels": "{}", "value": round(100 * value)}]}
                                 for expression, value in values.items()],
            "alert_rule_test": [{"alertname": f"CoretallyJob{name}", "eval_time": "40m",
                                 "exp_alerts": [{
                                     "exp_labels": {"job_id": job, "user": "ann",
                                                    "severity": "info", **labels},
                                     "exp_annotations": {"summary": f"Job {job} of ann {words}."}}]}
                                for name, (job, words, labels) in alerts.items()]}]}))
    promtool("test", "rules", folder / "test.yml")


def test_the_engines_add_a_job_up_across_nodes(start_daemon, folder):
    daemons = [start_metered(start_daemon, folder) for _ in range(3)]
    configure(folder, daemons)
    with engines(folder) as addresses:
        # An earlier run of the same id, and a change of application, must not count.
        daemons[0].start_job("4711", user="ann", app="earlier", cpus="0")
        daemons[0].wait_ticks(3)
        daemons[0].end_job("4711", exit_code=1)
        for count, daemon in enumerate(daemons):
            daemon.start_job("4711", user="ann", app="tar", cpus=f"0-{count}", account="chem",
                             partition="cpu", memory_limit_bytes=1 << 30)
        check_dashboard(addresses[0], "4711")
        for address in addresses:
            wait_for(lambda: len(query(address, 'coretally_job_running{app="tar"}')) == 3, 90)
            wait_for(lambda: [each[1] for each in query(
                address, 'account_partition:coretally_cpus:sum{account="chem"}')] == [6], 90)
        for daemon in daemons:
            daemon.start_job("4711", app="lmp")
            daemon.wait_ticks(2)
        runs = [daemon.end_job("4711") for daemon in daemons]

        cpu_s = sum(run["cpu_s"] for run in runs)
        expected = {
            "job_id:coretally_nodes:count": 3,
            "job_id:coretally_cpu_seconds:sum": cpu_s,
            'job_id:coretally_events:sum{event="cycles"}':
                sum(run["counters"]["cycles"] for run in runs),
            'job_id:coretally_energy_joules:sum{domain="package"}':
                sum(run["energy_j"]["package"] for run in runs),
            'app:coretally_cpu_seconds:sum1h{app="lmp"}': cpu_s,
        }
        assert all(expected.values())
        for address in addresses:
            for expression, value in expected.items():
                wait_for(lambda: [each[1] for each in query(address, expression)]
                         == [pytest.approx(value, rel=0.01)], 90)

    metrics = daemons[0].request("GET", "/metrics").text
    promtool("check", "metrics", input=metrics)
    rules = (SHIPPED / "coretally.rules.yml").read_text()
    known = set(re.findall(r"# TYPE (\S+)", metrics) + re.findall(r"record: (\S+)", rules))
    for source in "lib/runs/run_fields.def", "daemon/api/prometheus_runs.c":
        known |= {f"coretally_{name}" for name in re.findall(r'"(job_\w+)"',
                                                             (ROOT / source).read_text())
                  if any(part in name for part in OF_PROCESSES)}
    for path in SHIPPED.glob("[cd]*"):
        assert set(re.findall(r"(?:\w+:)?coretally_[\w:]+", path.read_text())) <= known, path
