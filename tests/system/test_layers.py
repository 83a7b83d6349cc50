"""Dependencies run one way: between the folders, and between the files of the daemon."""
import graphlib
import itertools
import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from machine import write_tree

INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*["<](.+?)[">]')
MAY_USE = {
    "cli": {"store", "collectors", "lib"},
    "daemon": {"store", "collectors", "lib"},
    "store": {"lib"},
    "collectors": {"lib"},
    "lib": set(),
}


def includes(layer):
    """Each file of the layer with each header that it includes."""
    found = [(str(path.relative_to(ROOT)), header)
             for path in (ROOT / layer).rglob("*.[ch]")
             for header in INCLUDE.findall(path.read_text())]
    assert found
    return found


@pytest.mark.parametrize("layer", MAY_USE)
def test_includes_point_down(layer):
    forbidden = ({*MAY_USE, "tests", ".."} - MAY_USE[layer]) - {layer}
    assert [(file, header) for file, header in includes(layer)
            if header.split("/")[0] in forbidden] == []


@pytest.mark.parametrize("layer", sorted(MAY_USE.keys() - {"store"}))
def test_only_the_store_uses_sqlite(layer):
    assert [file for file, header in includes(layer) if header.startswith("sqlite3")] == []


def node_of(path):
    """A .c and its .h are one."""
    return str(Path(path).with_suffix(""))


def symbols(objects):
    """For each object file, the global symbols that it defines and those that it needs."""
    defined, needed = defaultdict(set), defaultdict(set)
    listing = subprocess.check_output(["nm", "-A", "-g", "-P", *objects], text=True)
    for line in listing.splitlines():
        path, rest = line.split(": ", 1)
        name, kind = rest.split()[:2]
        # Weak symbols are the sanitizers' own, and are in every object.
        if kind not in "VvWw":
            (needed if kind == "U" else defined)[path].add(name)
    return defined, needed


def dependencies(root, sources, objects):
    """{node: {node that it depends on: why}}. `objects` maps an object file to its source. A header
    can declare what a third file defines, so #include lines alone do not show every dependency."""
    graph = {node_of(source): {} for source in sources}
    for source in sources:
        for header in INCLUDE.findall((root / source).read_text()):
            graph[node_of(source)][node_of(header)] = f"includes {header}"
    defined, needed = symbols(objects)
    for user, provider in itertools.product(objects, repeat=2):
        if shared := needed[user] & defined[provider]:
            graph[node_of(objects[user])].setdefault(
                node_of(objects[provider]), f"uses {min(shared)} of {objects[provider]}")
    return {node: {other: why for other, why in others.items() if other != node and other in graph}
            for node, others in graph.items()}


def circles(graph):
    """Each circle as its steps, until the graph would have none without them."""
    graph = {node: dict(others) for node, others in graph.items()}
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return found
        except graphlib.CycleError as error:
            # It lists each node before the one that depends on it.
            found.append(sorted(f"{user} {graph[user].pop(used)}"
                                for used, user in itertools.pairwise(error.args[1])))


def test_no_files_depend_on_each_other_in_a_circle():
    sources = {str(path.relative_to(ROOT)) for layer in ("daemon", "collectors")
               for path in (ROOT / layer).rglob("*.[ch]")}
    built = {str(BUILD / entry["output"]): os.path.relpath(BUILD / entry["file"], ROOT)
             for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    objects = {path: source for path, source in built.items() if source in sources}
    assert len(objects) > len(sources) / 3
    found = circles(dependencies(ROOT, sorted(sources), objects))
    assert not found, "\n".join("; ".join(steps) for steps in found)


@pytest.mark.parametrize("files, expected", [
    ({"a.c": '#include "a.h"\n#include "b.h"', "a.h": "", "b.h": "", "b.c": '#include "b.h"'}, []),
    ({"a.c": '#include "b.h"', "a.h": "", "b.h": "", "b.c": '#include "c.h"',
      "c.h": '#include "a.h"'}, [["a includes b.h", "b includes c.h", "c includes a.h"]]),
    ({"both.h": "void a(void), b(void);", "a.c": '#include "both.h"\nvoid a(void) { b(); }',
      "b.c": '#include "both.h"\nvoid b(void) { a(); }'},
     [["a uses b of b.c", "b uses a of a.c"]]),
])
def test_a_planted_circle_is_found(folder, files, expected):
    write_tree(folder, files)
    objects = {str(folder / f"{name[:-2]}.o"): name for name in files if name.endswith(".c")}
    subprocess.run(["gcc", "-c", *objects.values()], cwd=folder, check=True)
    assert circles(dependencies(folder, files, objects)) == expected


def test_the_http_server_knows_nothing_of_what_it_serves():
    allowed = ("daemon/http/", "daemon/caller.h", "daemon/users.h", "daemon/web/web.h")
    assert [(file, header) for file, header in includes("daemon/http")
            if header.startswith("daemon/") and not header.startswith(allowed)] == []


def callers(pattern):
    return sorted(str(path.relative_to(ROOT)) for path in (ROOT / "daemon").rglob("*.c")
                  if re.search(pattern, path.read_text()))


def test_one_file_changes_a_jobs_state():
    assert callers(r"state = (JOB_|state;)") == ["daemon/jobs/lifecycle/transitions.c"]


def test_only_the_timer_and_the_lifecycle_ask_for_samples():
    askers = callers(r"\b(lifecycle_sample|transition_sample(_once)?)\(")
    assert [file for file in askers if "/lifecycle/" not in file] == ["daemon/loop/timer.c"]
