"""The page at `/` and the API's manual at `/docs`. A policy keeps the browser from loading anything from elsewhere."""

from pathlib import Path

import jinja2
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

FOLDER = Path(__file__).with_name("page")
POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"}


def add_to(api: FastAPI, needs_key: bool) -> None:
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER), autoescape=True)
    index = templates.get_template("index.html").render()
    manual = templates.get_template("docs.html").render(api=api.openapi(), needs_key=needs_key)

    api.get("/", include_in_schema=False)(lambda: HTMLResponse(index, headers=POLICY))
    api.get("/docs", include_in_schema=False)(lambda: HTMLResponse(manual, headers=POLICY))
    api.mount("/static", StaticFiles(directory=FOLDER / "static"))
