"""`ingot.compile` takes the archives that the command does, and runs nothing that they name."""

import collections
import json
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import ingot
from conformance import Function
from rewriting import entries_of, write_zip


def rewritten(module, inputs, folder, change):
    """An archive that is zipped again, in further folders, with `change(name, contents)`."""
    torch.export.save(torch.export.export(module, inputs), folder / "model.pt2")
    old = entries_of(folder / "model.pt2")
    new = {f"models/{name}": change(name, contents) for name, contents in old.items()}
    return write_zip(folder / "new", new | {"models/notes.json": "{}"})


def test_the_oldest_layout():
    archive = Path(__file__).parents[1] / "archives" / "torch-2.6" / "conv_tied.pt2"
    call = json.loads(archive.with_suffix(".expected.json").read_text())
    (x,), (y,) = (
        [torch.tensor(each["values"]).view(each["shape"]) for each in call[side]]
        for side in ("inputs", "outputs")
    )
    assert_close(ingot.compile(archive)(x), y)


def test_no_pickle_is_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "was run",)

    def change(name, contents):
        return pickle.dumps(Marker()) if "sample_inputs" in name else contents

    x = torch.ones(2)
    model = ingot.compile(rewritten(Function(lambda x: (x.add_(1), 2.5)), (x,), tmp_path, change))
    same, number = model(x)
    assert same is x and number == 2.5
    assert not (tmp_path / "was run").exists()


def test_no_module_is_imported(tmp_path):
    def change(name, contents):
        return contents.replace(b'module\\": \\"builtins', b'module\\": \\"tabnanny')

    module = Function(lambda x: collections.defaultdict(list, y=x + 1))
    with pytest.raises(ingot.CompileError, match="tabnanny; import it first"):
        ingot.compile(rewritten(module, (torch.ones(2),), tmp_path, change))
    assert "tabnanny" not in sys.modules
