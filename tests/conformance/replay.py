"""Shows how the code that this build generates for the conformance cases differs from another's."""

import argparse
import contextlib
import difflib
import hashlib
import importlib
import itertools
import pkgutil
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import torch

from . import cases
from .harness import DecompositionError, save


def export_family(family: str, folder: Path) -> None:
    """Each case gets a folder with its archive, and last a file of its options."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    module = importlib.import_module(f"{cases.__name__}.{family}")
    all_cases = module.CASES | getattr(module, "EXTENDED_CASES", {})
    for (name, make_case), decompose in itertools.product(all_cases.items(), (False, True)):
        place = folder / f"{family}.{name}{'-decomposed' * decompose}"
        if (place / "options").exists():
            continue
        place.mkdir(parents=True, exist_ok=True)
        case = make_case()
        with contextlib.suppress(DecompositionError):
            save(case, place / "model.pt2", decompose)
        (place / "options").write_text("\n".join(case.options))


def generated(ingot: str, place: Path, target: str, cache: Path) -> list[str]:
    """The lines of the header and the source, the weights file's hash, and any message."""
    if not cache.exists():
        output = place / target
        command = [ingot, "compile", "model.pt2", "-q", "--target", target, "-o", target]
        command += (place / "options").read_text().splitlines()
        text = subprocess.run(command, cwd=place, capture_output=True, text=True).stderr
        for file in sorted(output.glob("*")):
            is_data = file.suffix == ".weights"
            text += hash_of(file) + "\n" if is_data else file.read_text()
        shutil.rmtree(output, ignore_errors=True)
        cache.write_text(text)
    return cache.read_text().splitlines(keepends=True)


def hash_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev replay", description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's `ingot`")
    parser.add_argument("--cases", default="*", metavar="GLOB", help="as in 'attention.*'")
    parser.add_argument("--targets", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, default=1, help=argparse.SUPPRESS)
    args = parser.parse_args()
    families = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    with ProcessPoolExecutor(args.jobs) as pool:
        list(pool.map(export_family, families, [args.folder] * len(families)))
    paths = args.other.absolute(), Path(shutil.which("ingot") or "ingot")
    builds = [(str(path), hash_of(path)) for path in paths]

    def difference(job: tuple[Path, str]) -> str:
        place, target = job
        old, new = (generated(i, place, target, place / f"{target}.{key}") for i, key in builds)
        return "".join(difflib.unified_diff(old, new, place.name, f"{place.name} for {target}"))

    places = sorted(path.parent for path in args.folder.glob(f"{args.cases}/model.pt2"))
    jobs = [(place, target) for place in places for target in args.targets]
    count = 0
    with ThreadPoolExecutor(args.jobs) as threads:
        for text in filter(None, threads.map(difference, jobs)):
            print(text, end="", flush=True)
            count += 1
    print(f"{count} of {len(jobs)} outputs differ", file=sys.stderr)
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
