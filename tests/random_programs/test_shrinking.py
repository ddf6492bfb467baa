"""The generator repeats itself, and the shrinker finds the heart of a failure."""

from random_programs.generating import generate
from random_programs.judging import shrink


def test_a_seed_gives_one_program():
    assert generate(5) == generate(5)
    assert generate(5).lines != generate(6).lines


def test_a_failure_shrinks_to_the_line_that_causes_it():
    def fails(program):
        return any(".permute(" in line for line in program.lines)

    program = next(p for p in map(generate, range(99)) if len(p.lines) > 9 and fails(p))
    smallest = shrink(program, fails)
    assert len(smallest.lines) == len(smallest.outputs) == len(smallest.inputs) == 1
    assert smallest.runs_in_eager()
