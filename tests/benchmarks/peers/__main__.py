"""Our CPU against other frameworks', through each one's public API. Only ratios within a run mean much."""

import argparse
import os
import platform
import resource
import statistics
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
    target: float


SCENARIOS = {
    "import": Scenario("Import", "ms", 3),
    "cold": Scenario("Cold start to the first answer", "ms", 1),
    "loop-20": Scenario("Step of 20", "ms", 2.5),
    "loop-200": Scenario("Step of 200", "ms", 6),
    "durable-200": Scenario("Step of 200, saved", "ms", 8),
    "loop-1000": Scenario("Step of 1,000", "ms", 10),
    "stream-5000": Scenario("Streamed chunk", "µs", 3),
    "concurrent-500": Scenario("500 sessions at once", "s", 3),
}
SCALES = {"s": 1, "ms": 1e3, "µs": 1e6}


def measure(scenario, contenders, url):
    """The median of 5 processes, or of fewer where a peer takes long. They take turns at the machine."""
    peers_rounds = 5 if scenario in ("import", "cold") else 3 if scenario == "loop-20" else 1
    found = {each: [] for each in contenders if each.saves or not scenario.startswith("durable")}
    for number in range(5):
        for contender, results in found.items():
            if number < peers_rounds or contender not in PEERS:
                with tempfile.TemporaryDirectory() as folder:
                    results.append(contender.measure(scenario, url, folder))
    return {each: sorted(all, key=lambda it: it["cpu"])[len(all) // 2] for each, all in found.items()}


def report(scenario, results):
    title, unit, target = SCENARIOS[scenario]
    print(f"\n{title + f' ({unit})':36}{'CPU':>9}{'wall':>9}{'peak MB':>9}")
    for contender, result in results.items():
        cpu, wall = (result[key] * SCALES[unit] for key in ("cpu", "wall"))
        print(
            f"  {contender.name:34}{cpu:9.2f}{wall:9.2f}" + (f"{result['mb']:9.0f}" if "mb" in result else "")
        )
    ours, ratios = results[OURS]["cpu"], []
    if peers := [results[each]["cpu"] for each in PEERS if each in results]:
        ratio = min(peers) / ours
        ratios.append(f"best peer / ours {ratio:.1f} ({'meets' if ratio >= target else 'MISSES'} {target:g})")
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


def report_help():
    def cpu(*command):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, capture_output=True, cwd=folder, env={"HOME": folder})
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    with tempfile.TemporaryDirectory() as folder:
        pairs = [
            (cpu(OURS.python.with_name("minimal-agent"), "--help"), cpu(OURS.python, "-c", "import click"))
            for _ in range(15)
        ]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"\n--help takes {ours * 1e3:.0f} ms of CPU: {ours / bare:.1f} times a start with click (at most 6)"
    )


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
    panels = {}
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("model.py")], stdout=subprocess.PIPE
    ) as model:
        try:
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            for scenario in options.scenarios:
                report(scenario, results := measure(scenario, [OURS, STANDARD, FLOOR, *peers], url))
                title, unit, _ = SCENARIOS[scenario]
                shown = (each for each in (OURS, *peers) if each in results)
                panels[f"{title}, {unit}"] = {
                    each.name: results[each]["cpu"] * SCALES[unit] for each in shown
                }
        finally:
            model.terminate()
    report_help()
    if options.chart:
        options.chart.write_text(draw(panels))


main()
