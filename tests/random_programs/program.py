"""A program as lines of Python, which can be run, cut down and printed as a test."""

import re
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch.export import Dim

from conformance import Case, Function

# The values of the dynamic size `n`. The first is the one at export, and no fixed size equals it.
SIZES = 13, 19, 6
NAME = re.compile(r"\bv\d+\b")


def values(seed, *shape, dtype=torch.float32):
    """Small integers, whose sums and products are exact in any order."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-4, 5, shape, generator=generator).to(dtype)


def weight(*shape):
    """Computed from sizes alone, and so known at compile time."""
    return (torch.arange(torch.Size(shape).numel()) * 7 % 5 - 2).view(shape).float()


def namespace(n=0):
    return {"torch": torch, "F": F, "values": values, "weight": weight, "n": n}


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: dict[str, str]  # Each name's call of `values`.
    lines: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def is_dynamic(self):
        return any(re.search(r"\bn\b", text) for text in self.inputs.values())

    def arguments(self, n):
        return tuple(eval(text, namespace(n)) for text in self.inputs.values())

    def source(self):
        body = *self.lines, f"return [{', '.join(self.outputs)}]"
        return "\n    ".join([f"def program({', '.join(self.inputs)}):", *body]) + "\n"

    def function(self):
        defined = namespace()
        exec(self.source(), defined)
        return defined["program"]

    def runs_in_eager(self):
        try:
            return all(self.function()(*self.arguments(n)) for n in SIZES)
        except (NameError, RuntimeError, IndexError, TypeError, ValueError):
            return False

    def smaller(self):
        """Programs with one thing less. Some of them make no sense."""
        for output in self.outputs if len(self.outputs) > 1 else ():
            yield replace(self, outputs=(output,))
        for index in reversed(range(len(self.lines))):
            rest = self.lines[:index] + self.lines[index + 1 :]
            yield replace(self, lines=rest)
            name, *operands = NAME.findall(self.lines[index])
            if self.lines[index].startswith(f"{name} = "):
                yield replace(self, lines=self.lines[:index], outputs=tuple(operands))
                for operand in operands:
                    yield self._renamed(rest, name, operand)
        for name in self.inputs if len(self.inputs) > 1 else ():
            yield replace(self, inputs={k: v for k, v in self.inputs.items() if k != name})

    def _renamed(self, lines, old, new):
        def rename(texts):
            return tuple(re.sub(rf"\b{old}\b", new, text) for text in texts)

        return replace(self, lines=rename(lines), outputs=rename(self.outputs))

    def as_test(self):
        inputs = ", ".join(self.inputs.values())
        sizes = f"  # For n in {SIZES}." if self.is_dynamic else ""
        return f"{self.source()}\n\nprogram({inputs}){sizes}\n"


def as_case(programs):
    """One model that runs them all, since each build takes seconds."""
    functions = [program.function() for program in programs]

    def forward(groups):
        return [function(*group) for function, group in zip(functions, groups, strict=True)]

    sizes = SIZES if any(program.is_dynamic for program in programs) else SIZES[:1]
    calls = [([program.arguments(n) for program in programs],) for n in sizes]
    dynamic = [
        tuple({dim: Dim.AUTO for dim in range(x.dim()) if x.shape[dim] == SIZES[0]} for x in group)
        for group in calls[0][0]
    ]
    # Winograd's rounding could tip a later comparison.
    return Case(Function(forward), calls, (dynamic,), options=["--no-winograd"])
