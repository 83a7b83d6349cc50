"""The manual, the man pages and the completion against the programs."""
import re
import subprocess

from harness import DAEMON, HOOK, ROOT, coretally
from manual import commands, complete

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
