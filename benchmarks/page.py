"""Puts saved figures into the manual, between marks that name their suite."""

import json
from pathlib import Path

from . import chart, report

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
CHARTED = "standard", "unseen"


def replace_part(text: str, name: str, part: str) -> str:
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    if opening not in text or closing not in text:
        raise ValueError(f"the page has no marks for '{name}'")
    return f"{text.partition(opening)[0]}{opening}\n{part}\n\n{closing}{text.partition(closing)[2]}"


def publish(folder: Path, page: Path) -> None:
    """A suite with no file in the folder keeps its part of the page."""
    saved = {file.stem: json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))}
    text = page.read_text()
    for suite, figures in saved.items():
        text = replace_part(text, suite, report.markdown(suite, figures["rows"]))
    if "standard" in saved:
        facts = [f"- {name}: {value}" for name, value in saved["standard"]["environment"].items()]
        text = replace_part(text, "environment", "\n".join(facts))
        rows = [row for suite in CHARTED if suite in saved for row in saved[suite]["rows"]]
        series = {
            report.threads_text(threads): {
                model: ratio for model, row in race.items() if (ratio := report.speedup(row))
            }
            for threads, race in report.races(rows).items()
        }
        image = page.with_suffix(".svg")
        image.write_text(chart.svg(series))
        text = replace_part(text, "chart", f"![Ingot's speed over the fastest peer]({image.name})")
    page.write_text(text)
