"""Filling the templates, with everything that a page needs inside it."""

import base64
import gzip
import json
import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.core.text import printable

TEMPLATES = Path(__file__).with_name("templates")
# Stands in for plotly.js in the template, so that its megabytes are never made into text.
LIBRARY = "<script id=plotly></script>"


def whole_page(template: str, **values: Any) -> bytes:
    """A page in UTF-8 that stands alone: its style, its scripts and plotly.js are all in it."""
    assets = {kind: _joined(f"*.{kind}") for kind in ("css", "js")}
    library = b"<script>%s</script>" % _plotly_js()
    pieces = _environment().get_template(template).generate(values, **assets, library=LIBRARY)
    return b"".join(piece.encode().replace(LIBRARY.encode(), library) for piece in pieces)


def pack(data: Any) -> str:
    """JSON, a zero byte and its arrays' bytes, gzipped, in base64: what `unpack` in charts.js undoes."""
    body = bytearray()

    def set_aside(values: np.ndarray) -> dict[str, Any]:
        header: dict[str, Any] = {"at": len(body), "shape": values.shape}
        if values.dtype.kind == "M":
            ticks = values.view(np.int64)
            header |= {"start": int(ticks[:1].sum()), "unit": np.datetime_data(values.dtype)[0]}
            values = np.diff(ticks, prepend=ticks[:1])
        # Single precision is finer than any screen.
        kind = {"f": "f4", "i": "i4"}.get(values.dtype.kind, f"u{values.itemsize}")
        with np.errstate(over="ignore"):
            narrow = values.astype(f"<{kind}").ravel()
        # All first bytes, then all second ones: neighbours differ little, so this packs to half the size.
        body.extend(narrow.view(np.uint8).reshape(-1, narrow.itemsize).T.tobytes())
        return header | {"packed": kind}

    text = json.dumps(data, default=set_aside, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode() + b"\0" + body, compresslevel=1, mtime=0)).decode()


def shown(value: float | str | None, form: str) -> str:
    """A figure, or a dash where there is none. What rounds to zero has no minus, and text stays as it is.

    >>> shown(-0.0001, ".1%"), shown(None, ".2f")
    ('0.0%', '-')
    """
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "-"
    return format(float(value), f"+z{form[1:]}" if form.startswith("+") else f"z{form}")


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"pack": pack, "shown": shown}
    return environment


def _joined(pattern: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(TEMPLATES.glob(pattern)))


def _plotly_js() -> bytes:
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_bytes()
