"""A model's C interface, as <ingot/c_types.h> and NAME_c.h declare it."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import torch

from ingot._errors import Error, InputError

INVALID_INPUT, INVALID_MEMORY, INTERRUPTED = 1, 3, 8
NODE_VALUE, NODE_OMITTED = 0, 1
DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)


class ErrorText(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 512),)

    def exception(self, status: int) -> Error:
        kind = InputError if status in (INVALID_INPUT, INVALID_MEMORY) else Error
        return kind(self.message.decode(errors="replace"))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
    )


class RunnerOptions(ctypes.Structure):
    _fields_ = (("threads", c_int32), ("seed", c_uint64))


class ValueInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("is_scalar", c_int32),
        ("is_mutated", c_int32),
        ("sizes", c_void_p),
    )


class NodeInfo(ctypes.Structure):
    def leaves(self) -> Iterator[int | None]:
        """In PyTorch's order: each one's place among the values, or None if it is omitted."""
        if self.kind in (NODE_VALUE, NODE_OMITTED):
            yield self.value if self.kind == NODE_VALUE else None
        for child in self.children[: self.child_count]:
            yield from child.leaves()


NodeInfo._fields_ = (
    ("kind", c_int32),
    ("value", c_int32),
    ("key", c_char_p),
    ("class_name", c_char_p),
    ("child_count", c_size_t),
    ("children", POINTER(NodeInfo)),
)


class MethodInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(ValueInfo)),
        ("output_count", c_size_t),
        ("outputs", POINTER(ValueInfo)),
        ("condition_count", c_size_t),
        ("conditions", POINTER(c_char_p)),
        ("input_tree", POINTER(NodeInfo)),
        ("output_tree", POINTER(NodeInfo)),
    )


class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("method_count", c_size_t),
        ("methods", POINTER(MethodInfo)),
        ("state_bytes", c_size_t),
    )


class Library:
    """Is never unloaded. Each of its functions runs without the GIL.

    They have no `argtypes`, whose conversions would take as long as a small model, so every
    argument must be bytes, None or an object of ctypes.
    """

    def __init__(self, path: str, prefix: str) -> None:
        self._library, self._prefix = ctypes.CDLL(path), prefix
        describe = self.function("describe")
        describe.restype = POINTER(ModelInfo)
        self.info: ModelInfo = describe().contents

    def function(self, name: str) -> "ctypes._NamedFuncPointer":
        return self._library[self._prefix + name]

    def require(self, name: str, *arguments: object) -> None:
        """Calls a function that gives a status, and raises its error."""
        error = ErrorText()
        if status := self.function(name)(*arguments, byref(error)):
            raise error.exception(status)

    def create(self, owner: object, name: str, free: str, *arguments: object) -> c_void_p:
        """Calls a function that makes a handle, which then lives as long as `owner`."""
        handle = c_void_p()
        self.require(name, *arguments, byref(handle))
        # At exit, a daemon thread may still be in a call.
        weakref.finalize(owner, self.function(free), handle).atexit = False  # type: ignore[misc]
        return handle


class Weights:
    def __init__(self, library: Library, path: Path) -> None:
        self.library = library
        self.handle = library.create(self, "load_weights", "free_weights", os.fsencode(path))
