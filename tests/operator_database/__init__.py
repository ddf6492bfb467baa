"""Runs PyTorch's operator database (op_db) against `ingot run`. See `./dev operators --help`."""
