"""A program as lines of Python, which can be run, cut down and printed as a test."""

import enum
import re
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch.export import Dim

from conformance import Case, Function

# The values of the dynamic size `n`. The first is the one at export, and no fixed size equals it.
SIZES = 13, 19, 6
SIZES_DOWN_TO_ONE = 13, 19, 1
NAME = re.compile(r"\bv\d+\b")


class Kind(enum.Enum):
    PLAIN = enum.auto()
    NON_FINITE = enum.auto()  # Its inputs have NaN and infinities.
    OUTLIER = enum.auto()  # It ends with one huge or non-finite value among the others.
    STATEFUL = enum.auto()  # Its `v0` is a buffer, and the positions `at` and `to` may be bad.


def values(seed, *shape, dtype=torch.float32):
    """Small integers, whose sums and products are exact in any order."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-4, 5, shape, generator=generator).to(dtype)


def odd_values(seed, *shape, dtype=torch.float32):
    """About one in forty is not finite."""
    draws = torch.randint(120, shape, generator=torch.Generator().manual_seed(seed + 9))
    odd = torch.tensor([torch.nan, torch.inf, -torch.inf], dtype=dtype)
    return torch.where(draws < 3, odd[draws % 3], values(seed, *shape, dtype=dtype))


def beside_outlier(function, x, place, outlier):
    """The results that do not depend on the one element that is replaced. The rest are zero."""
    is_outlier = (torch.arange(x.numel()) == place % x.numel()).view(x.shape)
    is_reached = function(torch.where(is_outlier, torch.nan, x)).isnan()
    return function(torch.where(is_outlier, float(outlier), x)).masked_fill(is_reached, 0)


def weight(*shape):
    """Computed from sizes alone, and so known at compile time."""
    return (torch.arange(torch.Size(shape).numel()) * 7 % 5 - 2).view(shape).float()


def namespace(n=0):
    helpers = values, odd_values, beside_outlier, weight
    return {"torch": torch, "F": F, "n": n} | {helper.__name__: helper for helper in helpers}


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: dict[str, str]  # Each name's call of `values`.
    lines: tuple[str, ...]
    outputs: tuple[str, ...]
    kind: Kind = Kind.PLAIN
    sizes: tuple[int, ...] = SIZES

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
            return all(self.function()(*self.arguments(n)) for n in self.sizes)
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
        sizes = f"  # For n in {self.sizes}." if self.is_dynamic else ""
        return f"{self.source()}\n\nprogram({inputs}){sizes}\n"


def as_case(programs):
    """One model that runs them all, since each build takes seconds."""
    functions = [program.function() for program in programs]

    def forward(groups):
        return [function(*group) for function, group in zip(functions, groups, strict=True)]

    count = len(SIZES) if any(program.is_dynamic for program in programs) else 1
    calls = [([p.arguments(p.sizes[number]) for p in programs],) for number in range(count)]
    dynamic = [
        tuple({dim: Dim.AUTO for dim in range(x.dim()) if x.shape[dim] == SIZES[0]} for x in group)
        for group in calls[0][0]
    ]
    # Winograd's rounding could tip a later comparison.
    options = [] if programs[0].kind == Kind.OUTLIER else ["--no-winograd"]
    return Case(Function(forward), calls, (dynamic,), options=options)
