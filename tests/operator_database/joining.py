"""Joins archives side by side into one, so that small entries share the fixed cost of a build.

Editing the graphs' JSON takes milliseconds, where exporting each new grouping would take seconds.
"""

import json
from pathlib import Path

from rewriting import entries_of, write_zip

from .cache import GRAPH, Part

SAMPLE_INPUTS = "model/data/sample_inputs/model.pt"


def can_join(part: Part) -> bool:
    """Whether the graph is only operators on tensors: no constants, symbols or subgraphs."""
    text, words = part.graph_text, ("tensor_constant", "as_expr", "as_sym_", "as_graph")
    return part.calls == 1 and not any(f'"{word}' in text for word in words)


def join(parts: list[Part], destination: Path) -> None:
    """The result takes each archive's inputs in turn, and gives each one's outputs in turn."""
    programs = [_read(part, f"part{i}_") for i, part in enumerate(parts)]
    module = programs[0]["graph_module"]
    graph, signature = module["graph"], module["signature"]
    for other in (program["graph_module"] for program in programs[1:]):
        for key in ("inputs", "outputs", "nodes", "tensor_values"):
            graph[key] = _concatenate(graph[key], other["graph"][key])
        for key in ("input_specs", "output_specs"):
            signature[key] += other["signature"][key]

    leaf = _tree(None, None, [])
    arguments = _tree("builtins.tuple", "null", [leaf] * len(graph["inputs"]))
    inputs = _tree("builtins.tuple", "null", [arguments, _tree("builtins.dict", "[]", [])])
    outputs = _tree("builtins.tuple", "null", [leaf] * len(graph["outputs"]))
    module["module_call_graph"][0]["signature"].update(
        in_spec=json.dumps([1, inputs]),
        out_spec=json.dumps([1, outputs]),
        forward_arg_names=[each["as_tensor"]["name"] for each in graph["inputs"]],
    )

    replaced = {GRAPH: json.dumps(programs[0]), SAMPLE_INPUTS: ""}
    entries = entries_of(parts[0].archive)
    write_zip(destination, {name: replaced.get(name, data) for name, data in entries.items()})


def _concatenate(left, right):
    return left | right if isinstance(left, dict) else left + right


def _tree(kind: str | None, context: str | None, children: list) -> dict:
    return {"type": kind, "context": context, "children_spec": children}


def _read(part: Part, prefix: str) -> dict:
    """Reads a program, putting `prefix` before the name of every tensor and node."""

    def rename(value: dict) -> dict:
        if value.keys() == {"name"} or "target" in value:
            value["name"] = prefix + value["name"]
        if "tensor_values" in value:
            value["tensor_values"] = {prefix + k: v for k, v in value["tensor_values"].items()}
        return value

    return json.loads(part.graph_text, object_hook=rename)
