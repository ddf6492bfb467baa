"""Turns a Hugging Face model into a folder that builds, and checks it against the original."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

import ingot

try:
    from ingot.hub import _project, _repairs, _tasks
    from ingot.hub._source import Source
except ModuleNotFoundError as error:
    sys.exit(f"ingot.hub: {error}: run `pip install transformers timm pillow`")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ingot.hub", description=__doc__)
    add = parser.add_argument
    add("model", metavar="NAME_OR_FOLDER")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--task", choices=list(_tasks.TASKS), help="by default, what the model was saved for")
    add("--max-length", type=int, metavar="N", help="the most tokens of a text or a cache")
    add("--overwrite", action="store_true", help="replace files that DIR has already")
    args = parser.parse_args(words)
    if args.max_length is not None and args.max_length < 8:
        parser.error("--max-length must be at least 8")
    return args


def convert(source: Source, task_name: str | None, folder: Path) -> None:
    start = time.monotonic()

    def show(stage: str) -> None:
        print(f"[{time.monotonic() - start:3.0f} s] {stage}", file=sys.stderr, flush=True)

    task_name = task_name or _tasks.task_of(source)
    show(f"Loading {source.name} for {task_name}")
    task = _tasks.TASKS[task_name](source)
    show("Exporting")
    try:
        with _repairs.exportable(task.model):
            archive = task.export()
    except (RuntimeError, TypeError, AttributeError, AssertionError) as error:
        first, *rest = str(error).strip().splitlines() or [type(error).__name__]
        cause = "\n".join([first, *(line for line in rest if line.startswith("  - "))])
        raise ingot.ExportError(f"PyTorch cannot export {source.architecture}: {cause}") from error
    archive.save(folder / "model.pt2")
    del archive
    show("Compiling")
    model = ingot.compile(folder / "model.pt2", threads=0)
    show("Comparing with the original")
    difference = task.verify(model)
    _project.write(task, folder)
    show(f"The results differ by {difference:.0e} of their magnitude")
    for note in source.notes:
        print(f"note: {note}", file=sys.stderr)


def main(words: list[str]) -> int:
    args = parse_arguments(words)
    output = args.output
    try:
        if not args.overwrite and output.exists() and any(output.iterdir()):
            raise ingot.Error(f"{output} is not empty: choose another folder, or give --overwrite")
        source = Source(args.model, args.max_length)
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ingot-", dir=output) as draft, torch.no_grad():
            convert(source, args.task, Path(draft))
            for file in Path(draft).iterdir():
                file.replace(output / file.name)
    except (ingot.Error, OSError, ValueError, ImportError) as error:
        print(f"ingot.hub: {str(error).strip()}", file=sys.stderr)
        return 1
    print(f"Wrote {output}. There, run:\n  cmake -B build && cmake --build build && build/main")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
