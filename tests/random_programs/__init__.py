"""Seeded random programs, compared with eager PyTorch."""
