"""Turns a Hugging Face model into a folder that builds. Run it as `python -m ingot.hub`."""
