"""Random programs, of which `./dev random` runs many more.

They put fusion, layout, in-place reuse and the arena into situations that nobody thought of.
"""

from random_programs.generating import generate
from random_programs.program import Kind, as_case


def programs(seeds, kinds, is_dynamic=False):
    def is_wanted(program):
        return program.kind in kinds and program.is_dynamic == is_dynamic

    return lambda: as_case(list(filter(is_wanted, map(generate, seeds))))


EXACT = Kind.PLAIN, Kind.NON_FINITE
CASES = {
    "random_programs": programs(range(24), EXACT),
    "dynamic_random_programs": programs(range(24), EXACT, is_dynamic=True),
    "random_outliers": programs(range(80), [Kind.OUTLIER]),
}
EXTENDED_CASES = {"more_random_programs": programs(range(24, 120), EXACT)}
