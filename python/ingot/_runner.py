"""A runner of the C interface, which takes and gives tensors and numbers."""

import ctypes
from collections.abc import Iterable
from ctypes import byref, c_int64, c_size_t
from typing import Any

import torch

from ingot._archive import extent
from ingot._c_api import DTYPES, INTERRUPTED, ErrorText, RunnerOptions, Tensor, ValueInfo, Weights
from ingot._errors import InputError
from ingot._interrupts import Interrupts
from ingot._signature import Signature

_CPU = torch.device("cpu")
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_SCALAR_TYPES: dict[torch.dtype, tuple[type, Any]] = {
    torch.bool: (bool, ctypes.c_bool),
    torch.int64: (int, ctypes.c_int64),
    torch.float64: (float, ctypes.c_double),
}


class _TensorInput:
    def __init__(self, info: ValueInfo, slot: Tensor) -> None:
        self.name: str = info.name.decode()
        self._slot = slot
        self._dtype: torch.dtype | None = None
        self._shape: torch.Size | None = None

    def set(self, value: Any) -> Any:
        """Gives what the model will read: the tensor itself, or else a dense copy."""
        if not isinstance(value, torch.Tensor):
            raise InputError(f"{self.name} is {type(value).__name__}, not a tensor")
        if not value.is_cpu or value.layout is not torch.strided or value.is_nested:
            raise InputError(f"{self.name} must be a dense tensor on the CPU")
        if not value.is_contiguous() or value.is_conj() or value.is_neg():
            value = value.detach().clone(memory_format=torch.contiguous_format)
        self._slot.data = value.data_ptr()
        if value.dtype is not self._dtype or value.shape != self._shape:
            self._describe(value.dtype, value.shape)
        return value

    def _describe(self, dtype: torch.dtype, shape: torch.Size) -> None:
        self._dtype = None  # An interrupt must not leave the slot half written but trusted.
        self._slot.dtype, self._slot.rank = _DTYPE_NUMBERS.get(dtype, -1), len(shape)
        self._slot.shape = (c_int64 * len(shape))(*shape)
        self._shape, self._dtype = shape, dtype


class _ScalarInput:
    def __init__(self, info: ValueInfo, slot: Tensor) -> None:
        self.name: str = info.name.decode()
        self._type, c_type = _SCALAR_TYPES[DTYPES[info.dtype]]
        self._cell = c_type()
        slot.data, slot.dtype = ctypes.addressof(self._cell), info.dtype

    def set(self, value: Any) -> Any:
        if not isinstance(value, self._type) or isinstance(value, bool) != (self._type is bool):
            raise InputError(f"{self.name} is {type(value).__name__}, not {self._type.__name__}")
        self._cell.value = value
        if self._type is int and self._cell.value != value:
            raise InputError(f"{self.name} is {value}, which does not fit in 64 bits")
        return value


def _read_tensor(slot: Tensor) -> torch.Tensor:
    """A copy, since the runner's memory is valid only until its next call."""
    tensor = torch.empty(slot.shape[: slot.rank], dtype=DTYPES[slot.dtype], device=_CPU)
    ctypes.memmove(tensor.data_ptr(), slot.data, tensor.nbytes)
    return tensor


def _read_scalar(slot: Tensor) -> Any:
    return _SCALAR_TYPES[DTYPES[slot.dtype]][1].from_address(slot.data).value


class _Call:
    """The arguments of one method on one runner, which are made once and filled for each call."""

    def __init__(
        self,
        weights: Weights,
        runner: ctypes.c_void_p,
        interrupts: Interrupts,
        signature: Signature,
    ) -> None:
        self._interrupts = interrupts
        info = signature.info
        inputs, outputs = (Tensor * info.input_count)(), (Tensor * info.output_count)()
        self._inputs = [
            (_ScalarInput if value.is_scalar else _TensorInput)(value, slot)
            for value, slot in zip(info.inputs[: info.input_count], inputs, strict=True)
        ]
        self._mutated = [i for i in range(info.input_count) if info.inputs[i].is_mutated]
        self._outputs = [
            (_read_scalar if info.outputs[i].is_scalar else _read_tensor, outputs[i])
            for i in signature.needed_outputs
        ]
        self._error = ErrorText()
        self._function = weights.library.function("call")
        self._arguments = (
            *(runner, c_size_t(signature.number)),
            *(inputs, c_size_t(len(inputs)), outputs, c_size_t(len(outputs))),
            byref(self._error),
        )

    def __call__(self, values: list[Any]) -> list[Any]:
        dense = [slot.set(value) for slot, value in zip(self._inputs, values, strict=True)]
        if self._mutated:
            self._check_copies(values, dense)
        if status := self._function(*self._arguments):
            if status == INTERRUPTED:
                raise self._interrupts.take_exception()
            raise self._error.exception(status)
        for index in self._mutated:
            if dense[index] is not values[index]:
                values[index].detach().copy_(dense[index])
            # Autograd must notice that a tensor which it has saved is no longer the same.
            torch.autograd.graph.increment_version(values[index])
        return [read(slot) for read, slot in self._outputs]

    def _check_copies(self, values: list[Any], dense: list[Any]) -> None:
        """The model refuses a mutated input that overlaps another, but cannot tell from copies."""
        copied = {index for index, value in enumerate(values) if dense[index] is not value}
        for written in self._mutated:
            for other in range(len(values)) if written in copied else copied:
                if other == written or not isinstance(values[other], torch.Tensor):
                    continue
                first, second = extent(values[written]), extent(values[other])
                if max(first.start, second.start) < min(first.stop, second.stop):
                    raise InputError(
                        f"{self._inputs[written].name}: the model writes to it, so it must not "
                        f"overlap {self._inputs[other].name}"
                    )


class Runner:
    """For one caller at a time."""

    def __init__(
        self, weights: Weights, signatures: Iterable[Signature], options: RunnerOptions
    ) -> None:
        self.handle = weights.library.create(
            self, "create_runner", "free_runner", weights.handle, byref(options)
        )
        interrupts = Interrupts(weights.library, self.handle)
        self.calls = {s.number: _Call(weights, self.handle, interrupts, s) for s in signatures}
