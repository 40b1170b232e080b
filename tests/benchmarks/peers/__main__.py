"""Our CPU against other frameworks', through each one's public API. Only ratios within a run mean much."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from .chart import draw
from .contenders import FLOOR, OURS, PEERS, STANDARD


class Scenario(NamedTuple):
    title: str
    unit: str
    processes: int
    target: float | None = None
    """The best peer's CPU over ours."""
    heat: tuple[str, int] | None = None
    """In a long scenario: the shorter one that picks its peers, and how many of the lightest go through."""


SCENARIOS = {
    "import": Scenario("Import", "ms", 3),
    "cold": Scenario("Cold start to the first answer", "ms", 5, 2),
    "loop-20": Scenario("Step of 20", "ms", 5, 6),
    "loop-200": Scenario("Step of 200", "ms", 3, 14),
    "durable-200": Scenario("Step of 200, recorded", "ms", 3, 12),
    "loop-1000": Scenario("Step of 1,000", "ms", 3, 25, heat=("loop-200", 2)),
    "burst-5000": Scenario("Chunk, in a burst", "µs", 3, 4),
    "paced-1000": Scenario("Chunk, one at a time", "µs", 3),
    "concurrent-500": Scenario("500 sessions at once", "s", 3, 6, heat=("loop-20", 3)),
}
SCALES = {"s": 1, "ms": 1e3, "µs": 1e6}


def entrants(scenario, peers, earlier):
    heat, places = SCENARIOS[scenario].heat or (None, None)
    if heat in earlier:
        peers = sorted(peers, key=lambda each: earlier[heat][each]["cpu"])[:places]
    return [each for each in (OURS, STANDARD, FLOOR, *peers) if each.saves or "durable" not in scenario]


def measure(scenario, contenders, url):
    """Each contender's median process. All get the same number, and take turns at the machine."""
    found = {each: [] for each in contenders}
    for _ in range(SCENARIOS[scenario].processes):
        for contender, results in found.items():
            with tempfile.TemporaryDirectory() as folder:
                results.append(contender.measure(scenario, url, folder))
    return {each: sorted(all, key=lambda it: it["cpu"])[len(all) // 2] for each, all in found.items()}


def report(scenario, results):
    title, unit, _, target, _ = SCENARIOS[scenario]
    print(f"\n{title + f' ({unit})':36}{'CPU':>9}{'wall':>9}{'peak MB':>9}")
    for contender, result in results.items():
        cpu, wall = (result[key] * SCALES[unit] for key in ("cpu", "wall"))
        print(
            f"  {contender.name:34}{cpu:9.2f}{wall:9.2f}" + (f"{result['mb']:9.0f}" if "mb" in result else "")
        )
    ours, ratios = results[OURS]["cpu"], []
    if peers := [results[each]["cpu"] for each in PEERS if each in results]:
        ratio = min(peers) / ours
        verdict = f" ({'meets' if ratio >= target else 'MISSES'} {target:g})" if target else ""
        ratios.append(f"best peer / ours {ratio:.1f}{verdict}")
        if scenario.startswith("concurrent"):
            share = results[OURS]["mb"] / min(results[each]["mb"] for each in PEERS if each in results)
            ratios.append(
                f"our memory / the lightest peer's {share:.2f} ({'meets' if share <= 1 else 'MISSES'} 1)"
            )
    if FLOOR in results:
        ratios.append(f"ours / floor {ours / results[FLOOR]['cpu']:.2f}")
    if STANDARD in results:
        ratios.append(f"standard / base {results[STANDARD]['cpu'] / ours:.2f}")
    print("  " + "; ".join(ratios), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--peers", nargs="*", choices=[each.name for each in PEERS])
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    peers = [each for each in PEERS if options.peers is None or each.name in options.peers]
    for contender in (OURS, FLOOR, *peers):
        contender.install()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{each.name} {each.version()}" for each in (FLOOR, *peers)))
    panels, done = {}, {}
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("model.py")], stdout=subprocess.PIPE
    ) as model:
        try:
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            for scenario in options.scenarios:
                results = done[scenario] = measure(scenario, entrants(scenario, peers, done), url)
                report(scenario, results)
                title, unit, *_ = SCENARIOS[scenario]
                shown = (each for each in (OURS, *peers) if each in results)
                panels[f"{title}, {unit}"] = {
                    each.name: results[each]["cpu"] * SCALES[unit] for each in shown
                }
        finally:
            model.terminate()
    if options.chart:
        options.chart.write_text(draw(panels))


main()
