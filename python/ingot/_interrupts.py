"""Lets Python's signal handlers run, and so Ctrl-C raise, during a model's open-ended loops."""

import ctypes
import functools
from collections.abc import Iterator

from ingot._c_api import Library

# The C function also gets a context, which is of no use here.
_Question = ctypes.CFUNCTYPE(ctypes.c_int)


def _answers(raised: list[BaseException]) -> Iterator[int]:
    """A function would run pending handlers on entry, where it cannot catch what they raise."""
    answer = 0
    while True:
        try:
            yield answer
            answer = 0
            ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
            answer = 1


class Interrupts:
    """Must live as long as the runner is called."""

    def __init__(self, library: Library, runner: ctypes.c_void_p) -> None:
        self._raised: list[BaseException] = []
        answers = _answers(self._raised)
        next(answers)
        self._question = _Question(functools.partial(next, answers))
        library.require("set_interrupt", runner, self._question, None)

    def take_exception(self) -> BaseException:
        """What a handler raised to end the last call."""
        return self._raised.pop()
