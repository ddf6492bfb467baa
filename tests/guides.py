"""Reads the code that the pages of docs/ show, so that tests can run it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def code_blocks(page, language):
    text = (DOCS / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def run_python(page):
    """Runs a page's Python blocks in order, and gives the names that they define."""
    names = {"__name__": "guide"}
    for block in code_blocks(page, "python"):
        exec(block, names)
    return names


def shell(script, folder):
    """Runs commands with Ingot in $PREFIX and `folder` on the library path. Gives their output."""
    prefix = Path(shutil.which("ingot")).resolve().parents[1]
    variables = {**os.environ, "PREFIX": str(prefix), "LD_LIBRARY_PATH": str(folder)}
    command = ["bash", "-euc", script]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout
