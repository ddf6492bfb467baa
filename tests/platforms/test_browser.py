"""The sample page, in Chromium."""

import functools
import http.server
import sys
import threading
from importlib.metadata import distribution
from pathlib import Path

import pytest

from platforms.building import ROOT, platform_tool, run, tool
from platforms.toolchains import build_project, emscripten_file

pytestmark = pytest.mark.skipif("not config.option.platforms", reason="see ./dev platforms")

SAMPLE = ROOT / "samples" / "browser"


def test_a_dropped_photograph_is_classified(tmp_path):
    chromium = tool("chromium")
    photo = distribution("matplotlib").locate_file(
        "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
    )
    run(sys.executable, SAMPLE / "export.py", tmp_path)
    build_project(SAMPLE, tmp_path, emscripten_file())
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        script, url = (
            Path(__file__).with_name("drop_photo.mjs"),
            f"http://127.0.0.1:{server.server_port}",
        )
        drops = tmp_path / "labels.txt", photo.resolve()
        text = run(platform_tool("node"), script, chromium, tmp_path, url, *drops)
        server.shutdown()
    assert "Cannot classify labels.txt" in text
    assert "military uniform" in text
