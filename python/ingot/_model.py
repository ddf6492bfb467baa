"""The callable that `ingot.compile` gives."""

import ctypes
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ingot._c_api import RunnerOptions, Weights
from ingot._command import Sources
from ingot._errors import InputError
from ingot._forks import ForkSafeLock
from ingot._runner import Runner
from ingot._signature import Signature


class _Runners:
    """Gives each caller a runner to itself. Callers of a model with state take turns at one."""

    def __init__(
        self, weights: Weights, signatures: list[Signature], options: RunnerOptions
    ) -> None:
        self._recipe = (weights, signatures, options)
        self.first = Runner(*self._recipe)
        self._has_state = weights.library.info.state_bytes > 0
        self.lock = ForkSafeLock()
        self._idle = [self.first]

    def call(self, method: int, inputs: list[Any]) -> list[Any]:
        if self._has_state:
            with self.lock.take_turn():
                return self.first.calls[method](inputs)
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(*self._recipe)
        try:
            return runner.calls[method](inputs)
        finally:
            self._idle.append(runner)


class Method:
    """One program of a model. It takes and returns what the exported module does."""

    def __init__(self, runners: _Runners, signature: Signature) -> None:
        self._runners, self._signature = runners, signature

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = self._signature
        inputs = signature.inputs_from(args, kwargs)
        return signature.result_from(inputs, self._runners.call(signature.number, inputs))


class Model:
    """Compiled code with its weights and state. Any number of threads may call it."""

    def __init__(
        self,
        weights: Weights,
        signatures: Mapping[str, Signature],
        threads: int,
        seed: int,
        sources: Sources,
    ) -> None:
        self._sources = sources
        self._weights, self._signatures = weights, signatures
        self._options = RunnerOptions(threads, seed)
        self._runners = _Runners(weights, list(signatures.values()), self._options)
        self.methods: Mapping[str, Method] = {
            name: Method(self._runners, signature) for name, signature in signatures.items()
        }
        only = next(iter(self.methods.values())) if len(self.methods) == 1 else None
        self._default = self.methods.get("forward", only)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the only method, or else `forward`."""
        if self._default is None:
            raise InputError(f"choose one of the methods {list(self.methods)}")
        return self._default(*args, **kwargs)

    def __getattr__(self, name: str) -> Method:
        try:
            return vars(self)["methods"][name]
        except KeyError:
            raise AttributeError(f"the model has no method {name}") from None

    def reset(self, seed: int | None = None) -> None:
        """Gives the state its values at export. A `seed` decides the random numbers from now on."""
        if seed is not None:
            self._options.seed = seed
        self._use_state("reset", ctypes.byref(ctypes.c_uint64(self._options.seed)))

    def save_state(self) -> bytes:
        """Bytes that only this model takes back."""
        state = ctypes.create_string_buffer(self._weights.library.info.state_bytes)
        self._use_state("save_state", state, ctypes.c_size_t(len(state)))
        return state.raw

    def restore_state(self, state: bytes) -> None:
        data = memoryview(state).tobytes()
        self._use_state("restore_state", data, ctypes.c_size_t(len(data)))

    def clone(self) -> "Model":
        """A model that shares the code and weights, and starts with a copy of the state."""
        twin = Model(
            self._weights,
            self._signatures,
            self._options.threads,
            self._options.seed,
            self._sources,
        )
        twin.restore_state(self.save_state())
        return twin

    def write_sources(
        self, folder: str | os.PathLike[str], name: str | None = None, options: Iterable[str] = ()
    ) -> None:
        """Writes NAME.h, NAME.cpp and NAME.weights. `options` are more for `ingot compile`."""
        self._sources.write(Path(folder), [*options, *([f"--name={name}"] if name else [])])

    def _use_state(self, function: str, *arguments: object) -> None:
        with self._runners.lock.take_turn():
            self._weights.library.require(function, self._runners.first.handle, *arguments)
