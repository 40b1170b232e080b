"""Every feature through each interface that has it, at a usual size and at ten times that."""

import argparse
import sys
import time

from . import protocols, stored, turns  # noqa: F401 (each adds its features)
from .interfaces import INTERFACES
from .job import FEATURES
from .model import Model
from .running import fresh_workspace, measure
from .yardsticks import YARDSTICKS

MOST_GROWTH = 15
NOISE_SECONDS = 0.05
MOST_STALL_MS = 50


def time_feature(feature, name, model):
    with fresh_workspace(model, **feature.settings), INTERFACES[name]() as interface:
        # A command pays for its imports each time. A process that lasts pays once, in a warm-up.
        sizes = [feature.size, feature.size * 10]
        warm_up = [] if name == "cli" else [max(1, feature.size // 10)]
        *_, usual, large = (measure(feature.make(size), interface, model) for size in warm_up + sizes)
    return usual, large


def report(feature, names, model):
    """Print its row, and return what it misses."""
    cells, misses, stall = [], [], ""
    for name in INTERFACES:
        if name not in feature.interfaces or name not in names:
            cells.append("")
            continue
        try:
            usual, large = time_feature(feature, name, model)
        except Exception as error:
            cells.append("failed")
            misses.append(f"{feature.title}, {name}: {error!r}")
            continue
        cells.append(f"{usual.cpu * 1000:,.0f} / {large.cpu * 1000:,.0f} ({large.wall * 1000:,.0f})")
        if large.cpu > MOST_GROWTH * max(usual.cpu, NOISE_SECONDS):
            misses.append(f"{feature.title}, {name}: it grows faster than its input")
        if large.stall is not None:
            longest, own = (round(max(pair) * 1000) for pair in zip(usual.stall, large.stall, strict=True))
            stall = f"{longest} ({own})"
            if longest > MOST_STALL_MS:
                misses.append(f"{feature.title}: the event loop stalls for {longest} ms ({own} without GC)")
    print(
        f"| {feature.title} | {feature.size:,} {feature.unit} | {' | '.join(cells)} | {stall} |", flush=True
    )
    return misses


def report_yardstick(title, compare, most, model):
    try:
        ours, other, name, note = compare(model)
    except Exception as error:
        print(f"| {title} | failed | | |", flush=True)
        return [f"{title}: {error!r}"]
    print(f"| {title} | {ours:.2f} s{note} | {name}: {other:.2f} s | {ours / other:.2f} |", flush=True)
    return [f"{title}: over {most:g} times {name}"] * (ours > most * other)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="a part of the title of each feature or yardstick to run")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    options, misses, began = parser.parse_args(), [], time.monotonic()

    def wanted(title):
        return any(part in title for part in options.only or [""])

    with Model() as model:
        print("CPU in ms: usual size / ten times that (its wall time)\n")
        print("| Feature | Usual size | Python | Command line | HTTP | Longest stall (without GC) |")
        print("|---|---|---|---|---|---|")
        for feature in FEATURES:
            if wanted(feature.title):
                misses += report(feature, options.interfaces, model)
        print("\n| Job | Ours | Beside | Ratio |\n|---|---|---|---|")
        for title, (compare, most) in YARDSTICKS.items():
            if wanted(title):
                misses += report_yardstick(title, compare, most, model)
    print(f"\nIt took {time.monotonic() - began:.0f} s.")
    sys.exit("\n".join(["", *misses]) if misses else 0)


if __name__ == "__main__":
    main()
