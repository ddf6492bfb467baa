"""The exceptions of the package."""


class Error(RuntimeError):
    """Any failure. From a call, this class itself means that PyTorch would have raised too."""


class CompileError(Error):
    """The program cannot be compiled, built or loaded."""


class InputError(Error):
    """The arguments are not ones that the program was exported for. Nothing has changed."""


class ExportError(Error):
    """What PyTorch has exported is not what the module does."""
