"""Builds one model's generated files for other platforms, and runs them under emulators."""
