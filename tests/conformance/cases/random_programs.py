"""Random programs, of which `./dev random` runs many more.

They put fusion, layout, in-place reuse and the arena into situations that nobody thought of.
"""

from random_programs.generating import generate
from random_programs.program import as_case


def programs(seeds, is_dynamic):
    return lambda: as_case([p for p in map(generate, seeds) if p.is_dynamic == is_dynamic])


CASES = {
    "random_programs": programs(range(24), False),
    "dynamic_random_programs": programs(range(24), True),
}
EXTENDED_CASES = {"more_random_programs": programs(range(24, 100), False)}
