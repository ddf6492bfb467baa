"""Compiles a `torch.export` program with Ingot, and calls the generated code from Python."""

from ingot._compile import compile
from ingot._errors import CompileError, Error, InputError
from ingot._model import Method, Model

__all__ = ["CompileError", "Error", "InputError", "Method", "Model", "compile"]
