"""The manual, the man pages and the completion against the programs."""
import os
import re
import subprocess

import pytest

from harness import CLIENT, DAEMON, HOOK, ROOT, coretally, wait_for
from manual import GUIDES, commands, complete, guide_commands, transcripts

FLAG = r"(?<![\w-])--?[a-z][a-z-]*"


def man_page(name):
    return (ROOT / f"docs/man/{name}.scd").read_text()


def man_sections(name):
    """The text under each heading and subheading."""
    return dict(part.split("\n", 1) for part in re.split(r"(?m)^##? ", man_page(name))[1:])


def bold_flags(text):
    return set(re.findall(rf"\*({FLAG})\*", text))


def listed_flags(usage):
    """Those in the first column of a --help."""
    return set(re.findall(FLAG, " ".join(re.findall(r"(?m)^ {2,6}(-.*?)(?:  |$)", usage))))


def test_every_command_and_flag_is_in_the_man_page_and_the_completion():
    sections = man_sections("coretally.1")
    common = bold_flags(sections["OPTIONS"])
    assert listed_flags(coretally("--help").stdout) == common
    assert complete("") == commands() and len(commands()) >= 20
    described = [heading for heading in sections if heading[0].islower()]
    assert {heading.split()[0] for heading in described} == set(commands())

    for command in commands():
        usage = coretally("--help", command).stdout
        assert f"Usage: coretally {command}" in usage
        assert f"`{command}" in (ROOT / "docs/cli.md").read_text()
        actions = sorted(set(re.findall(rf"(?m)^(?:Usage:)? +coretally {command} ([a-z][a-z-]*)",
                                        usage)))
        assert bool(actions) == (command in ("model", "events", "bandwidth"))
        assert not actions or complete(command, "") == actions
        for words in [[command, action] for action in actions] or [[command]]:
            flags = listed_flags(coretally(*words, "--help").stdout if actions else usage)
            heading, = [heading for heading in described if heading.split()[0] == command
                        and words[-1] in heading.split()]
            assert bold_flags(sections[heading]) - common == flags - common, words
            assert set(complete(*words, "--")) == {flag for flag in flags if flag[1] == "-"}, words


def test_every_flag_and_key_of_the_daemon_and_the_hook_is_in_its_man_page():
    own, keys = subprocess.check_output([DAEMON, "--help"], text=True).split("in that file:")
    assert bold_flags(man_sections("coretallyd.8")["OPTIONS"]) == listed_flags(own)
    terms = " ".join(re.findall(r"(?m)^\*.*", man_sections("coretally.conf.5")["KEYS"]))
    assert {f"--{key}" for key in re.findall(r"\*(.*?)\*", terms)} == listed_flags(keys)
    assert bold_flags(man_sections("coretally-hook.8")["OPTIONS"]) == listed_flags(
        subprocess.check_output([HOOK, "--help"], text=True))


@pytest.fixture
def shell(start_daemon, folder):
    """Runs a line beside a daemon that has the guides' jobs. Those ran under the Slurm of
    site_cluster.py, and guide_runs.jsonl is its nodes' export, less some detail."""
    daemon = start_daemon(env={"TZ": "UTC"})
    daemon.client("import", ROOT / "tests/system/guide_runs.jsonl")
    (folder / "some-file").write_text(str(list(range(50000))))
    env = {**os.environ, "TZ": "UTC", "CORETALLY_SOCKET": str(daemon.socket),
           "PATH": f"{CLIENT.parent}:{os.environ['PATH']}"}

    def stored():
        return daemon.sql("SELECT count(*) FROM runs WHERE state = 'finished'")

    def run(line):
        line = line.replace("localhost:7311", f"127.0.0.1:{daemon.port}")
        line = re.sub("^curl", "curl --fail --no-progress-meter --noproxy '*'", line)
        line = re.sub("^coretally tag", r"coretally run -- \g<0>", line)
        before = stored()
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, cwd=folder,
                              env=env, timeout=120)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        if line.startswith("coretally run"):
            wait_for(lambda: stored() != before, 60)
        return done.stdout

    return run


def test_the_readme_and_the_guides_show_what_their_commands_print(shell):
    for page in GUIDES:
        assert transcripts(page)
        for command, shown in transcripts(page):
            printed = shell(command)
            pattern = "(?:.*\n)+?".join(map(re.escape, re.split(r"(?m)^ *\.\.\.\n", shown)))
            assert re.fullmatch(pattern, printed), f"{page}: {command} now prints\n{printed}"


def test_the_other_commands_of_the_guides_and_the_man_pages_examples_work(shell):
    examples = re.findall(r"(?m)^coretally .*", man_sections("coretally.1")["EXAMPLES"])
    assert examples and guide_commands("daemon")
    for line in dict.fromkeys(guide_commands("daemon") + examples):
        shell(line)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def test_every_link_resolves_and_the_readme_names_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    links = [(page, page.parent, link) for page in [*ROOT.glob("*.md"), *pages]
             for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose(page))]
    links += [(source, ROOT, link)
              for top in ("cli", "collectors", "config", "daemon", "lib", "schema", "store")
              for source in (ROOT / top).rglob("*") if source.is_file()
              for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?",
                                     source.read_text(errors="replace"))]
    broken = []
    for source, base, link in links:
        path, _, anchor = link.partition("#")
        target = base / path if path else source
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(f"{source.relative_to(ROOT)}: {link}")
    assert len(links) > 100 and broken == []
    table = (ROOT / "README.md").read_text().split("## Manual")[1]
    assert sorted(re.findall(r"\]\(docs/(.*?)\)", table)) == [page.name for page in pages]
