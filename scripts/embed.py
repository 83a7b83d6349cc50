#!/usr/bin/env python3
"""Compile files into a program (see lib/util/embedded.h).

embed.py OUTPUT.c SYMBOL FILE...
embed.py OUTPUT.c SYMBOL --glob FOLDER/PATTERN DEPFILE
"""
import sys
from pathlib import Path
from typing import Tuple  # SLES 15 has Python 3.6


def find_files(output: str, pattern: Path, depfile: Path) -> Tuple[str, ...]:
    """The depfile names the folder too, so that the build notices a new file."""
    files = tuple(sorted(map(str, pattern.parent.glob(pattern.name))))
    names = (name.replace(" ", "\\ ") for name in (str(pattern.parent), *files))
    depfile.write_text(f"{output}: {' '.join(names)}\n")
    return files


def main(output: str, symbol: str, *files: str) -> None:
    if files[0] == "--glob":
        files = find_files(output, Path(files[1]), Path(files[2]))
    lines = ['#include "lib/util/embedded.h"']
    rows = []
    for index, path in enumerate(map(Path, files)):
        data = path.read_bytes()
        octets = ",".join(map(str, data + b"\0"))
        lines.append(f"static _Alignas(8) const unsigned char file{index}[] = {{{octets}}};")
        rows.append(f'{{"{path.name}", (const char *)file{index}, {len(data)}}},')
    lines += [f"const struct embedded {symbol}[] = {{", *rows, "{0}};", ""]
    Path(output).write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
