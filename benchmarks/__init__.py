"""Times Ingot beside other ways of running the same models. See `./dev bench --help`."""

import os

# Both peers would otherwise report their use to their makers.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
