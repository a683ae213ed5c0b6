"""Fills templates, and gives them the styles and scripts that make a page complete in itself."""

import dataclasses
import functools
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..model.text import abridged, visible
from .frames import with_code

_HERE = Path(__file__).parent
_JSON_ESCAPE = re.compile(r"\\(?:u(?:00|20)..|[\\bf])")  # those that `visible` may change, and a backslash itself
_SCRIPTS = [
    "format",
    "state",
    "inflate",
    "series",
    "axes",
    "plot",
    "stroke",
    "attempts",
    "trainings",
    "hover",
    "scene",
    "sketch",
    "gestures",
    "chart",
    "pens",
    "picture",
    "heatmap",
    "layer_charts",
    "layers",
    "samples",
    "flame_graph",
    "lines",
    "explorer",
    "small_chart",
    "grid",
    "group_mean",
    "board_table",
    "board_filter",
    "board_groups",
    "board_curves",
    "board_summary",
    "board",
    "params",
    "figures",
    "line_picture",
    "page_pictures",
    "menu",
    "tables",
    "export",
    "print",
    "keep",
    "links",
    "live",
    "main",
]


def render(template: str, **context: Any) -> str:
    """The HTML of one file in templates/."""
    text = _templates().get_template(template).render(**context)
    # File names and logged text can hold lone surrogates, which UTF-8 cannot.
    return visible(text).encode("utf-8", "backslashreplace").decode()


def assets() -> dict[str, Markup]:
    """The styles and scripts that page.html embeds."""
    static = _HERE / "static"
    return {
        "css": Markup("".join(path.read_text("utf-8") for path in sorted(static.glob("*.css")))),
        "script": Markup("".join((static / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)),
        "bokeh": Markup(_bokeh_core()),
    }


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = with_code
    environment.filters["abridged"] = abridged
    environment.policies["json.dumps_function"] = _json
    environment.policies["json.dumps_kwargs"] = {}
    return environment


def _json(view: Any) -> str:
    """Its text reads as that of the HTML around it does, so that scripts can match the two."""
    text = json.dumps(view, default=_fields, separators=(",", ":"))
    return _JSON_ESCAPE.sub(lambda found: json.dumps(visible(json.loads(f'"{found[0]}"')))[1:-1], text)


def _fields(view: Any) -> dict[str, Any]:
    return {field.name: getattr(view, field.name) for field in dataclasses.fields(view)}


@functools.cache
def _bokeh_core() -> str:
    """BokehJS as the installed package ships it. The charts are built in the browser, so Bokeh is not imported."""
    spec = importlib.util.find_spec("bokeh")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Runfolio needs the bokeh package to write a report")
    return (Path(spec.origin).parent / "server/static/js/bokeh.min.js").read_text("utf-8")
