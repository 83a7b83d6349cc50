"""Reads commands from the README and the guides, and flags from --help and the completion."""
import re
import subprocess

from harness import CLIENT, ROOT, coretally

GUIDES = "README.md", "docs/admin-guide.md", "docs/user-guide.md"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def needs(command):
    """Each kind has a test: the first two in test_install.py, and the last in test_manual.py."""
    return {"scripts": "clone", "sudo": "package"}.get(re.match(r"\w*", command)[0], "daemon")


def guide_commands(needing):
    """The lines of `sh` blocks, without their comments."""
    lines = [line.split("  #")[0].strip()
             for page in GUIDES for block in blocks(page, "sh") for line in block.splitlines()]
    return [line for line in lines if line and needs(line) == needing]


def transcripts(page):
    """Each command of its `console` blocks, with the output that is shown."""
    return [part.split("\n", 1) for block in blocks(page, "console")
            for part in re.split(r"(?m)^\$ ", block)[1:]]


def commands():
    return re.findall(r"(?m)^  ([a-z][a-z-]*) ", coretally("--help").stdout)


def complete(*words, **options):
    """What bash offers for the last of these words after `coretally`."""
    script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
              '_coretally "$1" "${@: -1}" "${@: -2:1}"; printf "%s\\n" "${COMPREPLY[@]}"')
    return subprocess.check_output(["bash", "-c", script, ROOT / "cli/completion.bash", CLIENT,
                                    *words], text=True, **options).splitlines()
