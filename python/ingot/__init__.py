"""Exports and compiles PyTorch models with Ingot, and calls the generated code from Python."""

from ingot._archive import Archive
from ingot._compile import compile
from ingot._errors import CompileError, Error, ExportError, InputError
from ingot._export import export
from ingot._model import Method, Model

__all__ = [
    "Archive",
    "CompileError",
    "Error",
    "ExportError",
    "InputError",
    "Method",
    "Model",
    "compile",
    "export",
]
