"""The report's files: a page that holds all it shows, and the same figures as JSON and Parquet."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from jinja2 import Environment, PackageLoader, StrictUndefined

from cl_ray.io.writing import write
from cl_ray.tasks.reports.charts import COLOURS, step_charts

Samples = dict[str, list[dict[str, Any]]]
"""By the name of the data."""


def write_report(folder: str, report: dict[str, Any], samples: Samples) -> None:
    figures = [
        {"table": name, "row": row, "column": column, **cell}
        for name, table in report["tables"].items()
        for row, cells in table["rows"].items()
        for column, cell in cells.items()
    ]
    write(f"{folder}/report.json", json.dumps(report, indent=1, ensure_ascii=False).encode())
    write(f"{folder}/tables.parquet", _parquet(figures))
    write(f"{folder}/scores.parquet", _parquet(report["scores"]))
    write_page(f"{folder}/report.html", report, samples)


def write_page(location: str, report: dict[str, Any], samples: Samples) -> None:
    defaults: dict[str, Any] = {"titles": report["methods"], "notes": [], "comparison": None}
    charts = step_charts(report["tables"])
    write_html(location, "page.html", defaults | report | {"samples": samples, "charts": charts, "colours": COLOURS})


def write_html(location: str, template: str, context: dict[str, Any]) -> None:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    write(location, templates.get_template(template).render(context).encode(errors="replace"))


def _parquet(rows: list[dict[str, Any]]) -> bytes:
    columns = dict.fromkeys(key for row in rows for key in row)
    pq.write_table(pa.table({key: [row.get(key) for row in rows] for key in columns}), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()
