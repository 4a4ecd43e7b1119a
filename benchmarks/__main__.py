"""python -m benchmarks --data FOLDER [ROW ...]"""

import os
import sys
import tempfile
import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from statistics import quantiles

from benchmarks import rows
from benchmarks.measuring import CPU_TIME, Line, Side, isolated
from benchmarks.options import parse
from cl_ray.cli.console import err, out, print_json, print_table

ROWS: dict[str, Callable[[Namespace], Iterable[Line | str]]] = {
    "domains": rows.domains,
    "train": rows.train,
    "route": rows.route,
    "segment": rows.segment,
    "backends": rows.backends,
    "small": rows.small,
    "specialist": rows.specialist,
    "two-models": rows.two_models,
    "serving": rows.serving,
    "startup": rows.startup,
    "commands": rows.commands,
    "new-class": rows.new_class,
}


def main() -> None:
    options, results, failed = parse(ROWS, [row for row in ROWS if row != "new-class"]), list[Line | str](), []
    with tempfile.TemporaryDirectory(prefix="cl-ray-benchmarks-") as work:
        options.work = Path(work)
        os.environ["CL_RAY_CACHE_DIR"] = str(options.work / "cache")
        os.environ[CPU_TIME] = "1" if options.cpu_time else ""
        for row in options.rows:
            started = time.monotonic()
            try:
                results.extend(ROWS[row](options))
            except Exception:  # The other rows took minutes, and are still worth printing.
                traceback.print_exc()
                failed.append(row)
            err.print(f"{row} took {time.monotonic() - started:.0f} s")
    lines, tables = ([each for each in results if isinstance(each, kind)] for kind in (Line, str))
    machine = isolated("inputs:machine")
    if options.json:
        samples = [{**asdict(line), "speed_up": line.speed_up} for line in lines]
        print_json({"machine": machine, "lines": samples, "tables": tables})
    else:
        times = "CPU times" if options.cpu_time else "Times"
        out.width = out.width if out.is_terminal else 200
        out.print(f"{machine}. {times} are medians, with quartiles. Pairs are plain / cl-ray.")
        print_table(("work", "plain", "cl-ray", "speed-up", "mIoU or mAP", "peak MB", "GPU MB"), map(_cells, lines))
        out.print(*tables)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}.")


def _cells(line: Line) -> tuple[str | None, ...]:
    def pair(field: str, form: str) -> str | None:
        values = [getattr(side, field, None) for side in (line.plain, line.product)]
        return None if values == [None, None] else " / ".join("-" if v is None else format(v, form) for v in values)

    speed_up = f"{line.speed_up:.2f}x" if line.speed_up else None
    pairs = pair("accuracy", ".1f"), pair("megabytes", ".0f"), pair("gpu_megabytes", ".0f")
    return line.work, _time(line.plain), _time(line.product), speed_up, *pairs


def _time(side: Side | None) -> str | None:
    if side is None:
        return None
    scale, unit = (1, "s") if side.median >= 1 else (1000, "ms")
    if len(side.seconds) == 1:
        return f"{side.median * scale:.4g} {unit}"
    low, _, high = (scale * seconds for seconds in quantiles(side.seconds, method="inclusive"))
    return f"{side.median * scale:.4g} {unit} ({low:.4g}-{high:.4g})"


if __name__ == "__main__":
    main()
