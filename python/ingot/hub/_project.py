"""Writes what goes with the archive: a program, its build, and the files that it reads."""

import re
from pathlib import Path

from ingot.hub._task import Task

TEMPLATES = Path(__file__).parent / "project"


def write(task: Task, folder: Path) -> None:
    task.save_processor(folder)
    if task.example.is_floating_point():
        task.example.numpy().tofile(folder / "example.f32")
    else:
        (folder / "example.txt").write_text(" ".join(map(str, task.example.tolist())) + "\n")
    if task.labels:
        lines = (" ".join(label.splitlines()) + "\n" for label in task.labels)
        (folder / "labels.txt").write_text("".join(lines), "utf-8")

    settings = task.settings()

    def setting(name: re.Match[str]) -> str:
        value = settings[name[1]]
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    for name, template in {
        "main.cpp": f"{task.main}.cpp",
        "support.h": "support.h",
        "CMakeLists.txt": "CMakeLists.txt",
    }.items():
        text = (TEMPLATES / f"{template}.in").read_text()
        (folder / name).write_text(re.sub("@([A-Z_]+)@", setting, text))
