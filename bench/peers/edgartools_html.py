"""Times edgartools on the HTML files named, and prints the best of the rounds as JSON."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

from edgar.documents import ParserConfig, parse_html


def one_round(paths: list[str]) -> tuple[float, float]:
    """Seconds to the text, and to the text and its items."""
    to_text = to_items = 0.0
    for path in paths:
        started = time.perf_counter()
        document = parse_html(Path(path).read_text(errors="replace"), ParserConfig(form="10-K"))
        document.text()
        to_text += time.perf_counter() - started
        for section in document.sections.values():
            section.text()
        to_items += time.perf_counter() - started
    return to_text, to_items


def main() -> None:
    rounds = [one_round(sys.argv[2:]) for _ in range(int(sys.argv[1]))]
    text, items = (min(seconds) for seconds in zip(*rounds, strict=True))
    print(json.dumps({"version": version("edgartools"), "textSeconds": text, "itemsSeconds": items}))


if __name__ == "__main__":
    main()
