#!/usr/bin/env python3
"""Compile files into a program: embed.py OUTPUT.c SYMBOL FILE... (see lib/util/embedded.h)."""
import sys
from pathlib import Path


def main(output: str, symbol: str, *files: str) -> None:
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
