"""Checks `ingot run` against eager PyTorch. The cases are in `cases/`, one family to a file."""

from .harness import Case, Function, case, check

__all__ = ["Case", "Function", "case", "check"]
