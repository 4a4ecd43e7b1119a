"""demo."""

from pathlib import Path
from typing import Annotated

import typer

from cl_ray.cli.console import out
from cl_ray.cli.discover import print_discovery
from cl_ray.cli.evaluate import print_scores
from cl_ray.cli.learn import print_outcomes


def demo(folder: Annotated[Path, typer.Option("--out", help="Replaced at each run.")] = Path("runs/demo")) -> None:
    """Learn generated street scenes on an embedded Ray, and show that nothing is forgotten."""
    out.print("All scenes in this demo are generated. Its scores show how cl-ray works, not how well.\n")
    from cl_ray.demo.scenario import Demo
    from cl_ray.distributed.runtime import connect

    show = Demo(folder)
    show.prepare()
    with connect("local"):
        out.print("1. Learning day and night in parallel, and then deleting their data.", style="bold")
        show.learn_day_and_night()
        print_scores(show.scores(), "Before: fog is not known yet")
        out.print("2. Looking for new conditions in unlabelled footage.", style="bold")
        print_discovery(found := show.discover())
        out.print("3. Learning the new condition as fog, from the five frames that were chosen.", style="bold")
        print_outcomes([show.add_fog(found.groups[0].to_label)])
        print_scores(show.scores(), "After: day and night are as they were")
        out.print("4. Teaching a small detector cars, and adding the class shuttle to it.", style="bold")
        print_outcomes(show.add_shuttles())
    out.print(f"\nFrames, chosen domains, masks and boxes: {show.draw()}")
    out.print(f"To try the result in a browser: cl-ray serve {show.roads}")
