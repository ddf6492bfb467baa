"""Takes archives apart and zips them again."""

import json
import zipfile


def entries_of(archive):
    with zipfile.ZipFile(archive) as source:
        return {name: source.read(name) for name in source.namelist()}


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return path


def rewrite_graph(source, destination, change):
    """`change` edits the JSON of the graph in place."""
    entries = entries_of(source)
    name = next(name for name in entries if name.endswith("models/model.json"))
    document = json.loads(entries[name])
    change(document["graph_module"]["graph"])
    return write_zip(destination, entries | {name: json.dumps(document)})
