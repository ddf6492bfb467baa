"""Two types of one name link without complaint, and then one's code runs on the other's objects."""

import collections
import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
ANONYMOUS = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINITION = re.compile(r"^(?:struct|class|enum class) (\w+)(?: : .*)? \{", re.MULTILINE)


def test_the_compiler_defines_each_type_once():
    places = collections.defaultdict(list)
    for folder in "compiler", "codegen":
        for path in (CHECKOUT / folder).rglob("*.[ch]*"):
            text = path.read_text()
            if "namespace ingot::compiler {" not in text:
                continue
            for name in DEFINITION.findall(ANONYMOUS.sub("", text)):
                places[name].append(path.name)
    assert "Sym" in places
    assert not [(name, files) for name, files in places.items() if len(files) > 1]
