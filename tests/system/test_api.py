"""Every route: that it is described, who may use it, and that text stays text."""
import csv
import io
import json
import re
import subprocess

import jsonschema
import pytest

from harness import ROOT, needs_root, quote
from metered import start_metered

SPEC = json.loads((ROOT / "schema/openapi.json").read_text())
OPERATIONS = {(method.upper(), path): operation for path, methods in SPEC["paths"].items()
              for method, operation in methods.items()}

OWNER, OTHER, READER, ADMIN = 61001, 61002, 61003, 61004
TOKEN = "0123456789abcdef0123"
MATRIX = {"nodes": [{"kind": "numa", "number": 0}], "bandwidth_mb_s": [[9000]]}
MODEL = {"version": 1,
         "inputs": [{"name": "misses", "role": "counter", "least": 1, "most": 9, "typical": 5}],
         "models": [{"target": "power", "kind": "power",
                     "terms": [{"coefficient": 2, "input": "misses"}]}]}
BODIES = {"/v1/bandwidth": MATRIX, "/v1/apps/{name}/model": MODEL,
          "/v1/jobs/{id}/tags": {"tags": {"a": "1"}}, "/v1/tags": {"tags": {"a": "2"}}}


def imported(job, app, host="n1", **fields):
    """A run with every kind of part."""
    counters = {"cycles": 4e9, "instructions": 6e9}
    return json.dumps({
        "id": job, "app": app, "host": host, "start": "2020-01-01T00:00:00Z", "runtime_s": 600,
        "exit_code": 0, "cpus": "0-3", "cpu_s": 2, "ranks": 2, "counters": counters,
        "energy_j": {"package": 5000}, "memory": [{"numa": 0, "bytes": 4096}],
        "per_cpu": [{"cpu": 0, "cpu_s": 2, "counters": counters}],
        "steps": [{"name": "0", "app": app, "cpu_s": 2, "counters": counters}],
        "thread_times": [{"pid": 1, "tid": 1, "name": "main", "cpu": 0, "cpu_s": 2}],
        "profile": {"samples": 200, "cpu_s": {"mpi": 2},
                    "functions": [{"name": app, "module": app, "cpu_s": {"mpi": 2}}],
                    "libraries": [{"module": app, "cpu_s": {"mpi": 2}}],
                    "ranks": [{"rank": 0, "samples": 200, "cpu_s": {"mpi": 2}}]},
        **fields}) + "\n"


def fill(path, job, app):
    if path == "/v1/compare":
        return f"{path}?a={quote(job)}&b={quote(job)}"
    return path.format(id=quote(job), name=quote(app), file="index.html")


def with_query(url, query):
    return url + (query.replace("?", "&") if "?" in url else query)


def formats(operation):
    return ["", "?format=csv"] if "text/csv" in operation["responses"]["200"]["content"] else [""]


def look_up(item):
    if "$ref" not in item:
        return item
    kind, name = item["$ref"].split("/")[2:]
    return SPEC["components"][kind][name]


def strict(schema):
    """The schema in one piece, refusing the members that it does not describe."""
    schema = dict(look_up(schema))
    for base in map(strict, schema.pop("allOf", [])):
        schema["properties"] = {**base["properties"], **schema["properties"]}
        schema["required"] = base.get("required", []) + schema.get("required", [])
    if "properties" in schema:
        schema["properties"] = {name: strict(each) for name, each in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            schema[key] = strict(schema[key])
    if "anyOf" in schema:
        schema["anyOf"] = [strict(each) for each in schema["anyOf"]]
    return schema


def mismatches(operation, answer):
    responses = operation["responses"]
    content = look_up(responses.get(str(answer.status), responses["default"]))["content"]
    media = answer.headers.get_content_type()
    schema = (content["*/*"] if "*/*" in content else content[media]).get("schema")
    if schema:
        validator = jsonschema.Draft202012Validator(strict(schema))
        for text in answer.text.splitlines() if "ndjson" in media else [answer.text]:
            for fault in validator.iter_errors(json.loads(text)):
                yield f"{operation['operationId']} {list(fault.path)}: {fault.message}"


def test_no_route_is_left_out(daemon):
    source = "".join(path.read_text() for path in (ROOT / "daemon/api").rglob("*.c"))
    routes = set(re.findall(r'\{"([A-Z]+)",\s+"(/[^"]*)"', source))
    assert {(method, re.sub(r"\{\w+\}", "*", path)) for method, path in OPERATIONS} == routes
    manual = re.findall(r"(?m)^\| `([A-Z]+) (/\S*)`", (ROOT / "docs/api.md").read_text())
    assert {(method, re.sub("ID|NAME", "*", path)) for method, path in manual} == \
        routes - {("GET", "/*")}
    assert daemon.get("/v1/openapi.json") == SPEC

    for (method, path), operation in OPERATIONS.items():
        url = with_query(fill(path, "1", "a"), "?unknown")
        error = daemon.request(method, url).json["error"]
        described = {each["name"] for each in map(look_up, operation.get("parameters", []))
                     if each["in"] == "query"}
        assert set(error.partition("these:")[2].split()) == described - {"format"}, path


@pytest.mark.parametrize("machine", ["real", "scripted"])
def test_answers_match_the_description(start_daemon, folder, machine):
    daemon = start_daemon() if machine == "real" else start_metered(start_daemon, folder)
    daemon.call("POST", "/v1/import", imported("wide", "solver") + imported("wide", "solver", "n2")
                + imported("inner", "solver", within="wide"))
    daemon.call("PUT", "/v1/bandwidth", MATRIX)
    daemon.call("PUT", "/v1/apps/solver/model", MODEL)
    for job in "done", "open":
        daemon.start_job(job, app="solver", cpus="0", ranks=1, tags={"size": "s"})
        daemon.wait_ticks(3)
        if job == "done":
            daemon.end_job(job, exit_code=0)

    faults = set()
    for (method, path), operation in sorted(OPERATIONS.items()):
        if path == "/v1/tags":
            daemon.start_job("this-test", pid=0)
        jobs = ["done", "open", "wide"] if method == "GET" and "{id}" in path else ["open"]
        for job in jobs:
            for query in formats(operation):
                answer = daemon.request(method, with_query(fill(path, job, "solver"), query),
                                        BODIES.get(path) if method != "GET" else None)
                assert answer.status == 200, answer.text
                faults.update(mismatches(operation, answer))
        refused = daemon.request(method, with_query(fill(path, "1", "a"), "?no"))
        faults.update(mismatches(operation, refused))
    assert not faults, "\n".join(["schema/openapi.json is out of date:", *sorted(faults)])


def expected_status(method, path, access, who, tcp):
    if method != "GET" and tcp or access in ("admin", "node") and who != "admin":
        return 403
    if access == "reader" and who in ("owner", "other"):
        return 403
    named = "{" in path or path == "/v1/compare"
    return 404 if access == "own" and named and who == "other" else 200


@needs_root
def test_who_sees_what(start_daemon, folder):
    (folder / "token").write_text(TOKEN)
    (folder / "token").chmod(0o600)
    # No tick comes, so an answer that the cache gave to the wrong caller would show.
    daemon = start_daemon("--reader-users", READER, "--admin-users", ADMIN, "--token-file",
                          folder / "token", "--interval", "60s")
    secret = {"uid": OWNER, "user": "secret-user", "name": "secret-name", "app": "secret-app",
              "tags": {"secret-key": "secret-tag"}}
    daemon.call("POST", "/v1/import", imported("secret-old", account="secret-account", **secret)
                + imported("secret-shared", **{**secret, "app": "common"})
                + imported("mine", "common", uid=OTHER, runtime_s=7))
    daemon.call("PUT", "/v1/bandwidth", MATRIX)
    daemon.call("PUT", "/v1/apps/secret-app/model", MODEL)
    daemon.start_job("secret-job", **secret)

    callers = {"admin": {"uid": ADMIN}, "reader": {"uid": READER}, "owner": {"uid": OWNER},
               "token": {"uid": OTHER, "headers": {"Authorization": f"Bearer {TOKEN}"}},
               "other": {"uid": OTHER}}
    for (method, path), operation in sorted(OPERATIONS.items()):
        url = fill(path, "secret-job", "secret-app")
        for tcp in False, True:
            if operation["x-access"] == "own" and method == "POST" and not tcp:
                continue
            for query in formats(operation):
                for who, caller in callers.items():
                    answer = daemon.request(method, with_query(url, query), tcp=tcp, **caller,
                                            body=BODIES.get(path) if method == "PUT" else None)
                    case = (method, url + query, who, tcp, answer.text)
                    assert answer.status == expected_status(method, path, operation["x-access"],
                                                            who, tcp), case
                    if who == "other":
                        asked = re.findall("secret-[a-z]+", url) if answer.status != 200 else []
                        assert set(re.findall("secret-[a-z]+", answer.text)) <= set(asked), case
                    elif method == "GET" and operation["x-access"] == "own" and not query:
                        assert "secret-" in answer.text, case

    for query in f"uid={OWNER}", f"user={OWNER}", "user=secret-user", "app=secret-app":
        assert daemon.get(f"/v1/jobs?{query}", uid=OTHER)["jobs"] == []
    for path in f"/v1/jobs/secret-job?uid={OWNER}", "/v1/jobs/secret-old?run=1&host=n1":
        assert daemon.request("GET", path, uid=OTHER).status == 404
    assert daemon.get("/v1/apps/common")["runtime_s"] == 607
    assert daemon.get("/v1/apps/common", uid=OTHER)["runtime_s"] == 7
    assert not daemon.get(f"/v1/apps/common?uid={OWNER}", uid=OTHER)["runs"]
    assert not re.search("coretally_(node|cpu|gpu)_",
                         daemon.request("GET", "/metrics", uid=OWNER).text)

    before = daemon.job("secret-job")
    for who in "other", "token", "reader", "owner":
        for event, body in ("end", {}), ("start", {"uid": ADMIN, "app": "forged"}):
            answer = daemon.request("POST", f"/v1/jobs/secret-job/{event}", body, **callers[who])
            assert answer.status in (403, 404), (who, event, answer.text)
    after = daemon.job("secret-job")
    assert [after[key] for key in ("state", "uid", "app")] == ["running", OWNER, before["app"]]
    assert daemon.end_job("secret-job", caller=ADMIN)["state"] == "finished"


HOSTILE = ['a"b\'c', "a/../b\\", "two\nlines\r", "<script>alert(1)</script>", "=cmd|' /C x'!A0",
           "\x1b[2J\x9b\u202e", "%s%n%00?&#", "x'); DROP TABLE runs;--", "a,b;c é漢", "..", " "]
IN_A_TABLE = {HOSTILE[4]: "'" + HOSTILE[4], HOSTILE[5]: r"\x1b[2J\xc2\x9b\xe2\x80\xae"}


def test_hostile_text_stays_text(daemon):
    taken = []
    for text in HOSTILE:
        answer = daemon.request("POST", f"/v1/jobs/{quote(text)}/start",
                                {"app": text, "name": text, "user": text, "tags": {text: text}})
        if answer.status == 400:
            assert not text.isprintable() or text in ("..", " "), answer.text
            continue
        taken.append(text)
        run = daemon.end_job(text)
        assert [run[key] for key in ("id", "app", "name", "user", "tags")] == \
            [text] * 4 + [{text: text}]
        assert daemon.get(f"/v1/apps/{quote(text)}")["app"] == text
        assert [run["id"] for run in daemon.get(f"/v1/jobs?app={quote(text)}")["jobs"]] == [text]

    for (method, path), operation in OPERATIONS.items():
        for text in taken if "{id}" in path or "{name}" in path else taken[:1]:
            if method == "GET" and len(formats(operation)) == 2:
                answer = daemon.request("GET", fill(path, text, text) + "?format=csv")
                if answer.status != 404:
                    rows = list(csv.reader(io.StringIO(answer.text, newline="")))
                    assert len({len(row) for row in rows}) <= 1, path
                    assert not any(cell.startswith("=") for row in rows for cell in row), path
                assert "\x1b" not in answer.text, path

    table = daemon.request("GET", "/v1/jobs?format=csv").text
    assert [row["id"] for row in csv.DictReader(io.StringIO(table, newline=""))] == \
        [IN_A_TABLE.get(text, text) for text in reversed(taken)]
    lines = daemon.request("GET", "/v1/export").text.split("\n")[:-1]
    assert [json.loads(line)["id"] for line in lines] == taken

    metrics = daemon.request("GET", "/metrics").text
    assert metrics.count("coretally_job_running{") == len(taken)
    assert metrics.replace("\n", "").isprintable()
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)
