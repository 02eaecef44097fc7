"""Draws the first rows of a DataFrame in a notebook."""

import base64
import html
import io
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StructField

from spark_tensor._load import _options
from spark_tensor._spark import _reader, _session, _writer
from spark_tensor._tensor import _cells, _columns, _printing
from spark_tensor._tensor._arrays import Array, signature
from spark_tensor._tensor._errors import refusals
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._spec import TensorSpec

_LONGEST_TEXT = 200
_SMALLEST_IMAGE = 8


def show(
    df: DataFrame, n: int = 10, *, images: Collection[str] | None = None, size: int = 96
) -> None:
    """Shows rows in a notebook, with images as thumbnails and other tensors as summaries.

    Outside IPython, it prints text.

    Args:
        df: The rows.
        n: How many rows to show.
        images: The columns to draw, which may have channels first and any dtype. By default it
            draws image files, and uint8 tensors of [height, width] or with 1, 3 or 4 channels last.
        size: The longer side of a thumbnail, in pixels.
    """
    _session.has_jar(df.sparkSession)
    n, size = at_least("n", n, 0), at_least("size", size, 1)
    df = _session.verified(df)
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        with refusals():
            _readable(df, n).show(n, truncate=_LONGEST_TEXT)
        return
    sys.modules["IPython.display"].display(
        {"text/html": to_html(df, n, images, size), "text/plain": repr(df)}, raw=True
    )


def _readable(df: DataFrame, n: int) -> DataFrame:
    """Returns the rows to show, with text for the tensors that the JVM would print as bytes."""
    df = _writer.adopted(df)
    if not any(map(_is_opaque, df.schema)):
        return df
    _session.require(df.sparkSession)
    printed = sql.udf(_printed, useArrow=False)
    # The row after the last tells Spark that there are more.
    first = df.limit(n + 1).toDF(*(f"c{i}" for i in range(len(df.columns))))
    columns = [printed(f"c{i}") if _is_opaque(f) else f"c{i}" for i, f in enumerate(df.schema)]
    return first.select(*columns).toDF(*df.columns)


def _is_opaque(field: StructField) -> bool:
    return TensorSpec.of(field) is not None and not _reader.is_jar_type(field.dataType)


def _tensor(value: Any) -> Array:
    """Takes the value of a tensor column, which is a cell if the column is binary."""
    return value if isinstance(value, np.ndarray) else _cells.decode(value)


def _printed(value: Any) -> str | None:
    return None if value is None else _printing.one_line(_tensor(value))


def to_html(df: DataFrame, n: int, images: Collection[str] | None, size: int) -> str:
    named = None if images is None else _options.names(images)
    _columns.check_names(named or [], df.columns)
    df = _writer.adopted(df)
    fields = df.schema.fields
    columns = []
    for i, field in enumerate(fields):
        column, binary = sql.col(f"c{i}"), field.dataType == BinaryType()
        if _is_opaque(field):
            columns += [sql.lit(None), column]
            continue
        text = (
            sql.format_string("%d bytes", sql.length(column)) if binary else column.cast("string")
        )
        drawn = (binary or TensorSpec.of(field) is not None) and (
            named is None or field.name in named
        )
        shown = sql.when(column.isNotNull(), sql.substring(text, 1, _LONGEST_TEXT + 1))
        columns += [shown, column if drawn else sql.lit(None)]
    with refusals():
        rows = df.toDF(*(f"c{i}" for i in range(len(fields)))).select(*columns).take(n)
    head = "".join(
        f"<th>{html.escape(field.name)}<br><small>"
        f"{html.escape(str(TensorSpec.of(field) or field.dataType.simpleString()))}</small></th>"
        for field in fields
    )
    body, insist = "", named is not None
    for row in rows:
        body += "<tr>"
        for field, text, value in zip(fields, row[::2], row[1::2], strict=True):
            if value is not None and _is_opaque(field):
                is_drawn = named is None or field.name in named
                body += _cell(_printed(value), _tensor(value) if is_drawn else None, insist, size)
            else:
                body += _cell(text, value, insist, size)
        body += "</tr>"
    # The classes keep notebooks from typesetting what lies between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _cell(text: str | None, value: Any, insist: bool, size: int) -> str:
    picture = None if value is None else _thumbnail(value, insist, size)
    if picture is not None:
        label = signature(value.dtype, value.shape) if isinstance(value, np.ndarray) else text
        return f'<td><img src="data:image/png;base64,{picture}"><br><small>{label}</small></td>'
    if text is None:
        return "<td><i>null</i></td>"
    cut = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
    return f"<td><code>{html.escape(cut)}</code></td>"


def _thumbnail(value: Any, insist: bool, size: int) -> str | None:
    from PIL import Image, ImageOps

    image: Image.Image
    if isinstance(value, np.ndarray):
        pixels = _pixels(value, insist)
        if pixels is None:
            return None
        image = Image.fromarray(pixels)
    else:
        try:
            image = ImageOps.exif_transpose(
                Image.open(io.BytesIO(value), formats=["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
            ).convert("RGBA")
        except (OSError, SyntaxError, Image.DecompressionBombError):
            return None
    scale = size / max(image.size)
    method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    png = io.BytesIO()
    image.resize(
        (max(1, round(image.width * scale)), max(1, round(image.height * scale))), method
    ).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


def _pixels(array: Array, insist: bool) -> Array | None:
    if insist and array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.size == 0 or not (
        array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    ):
        return None
    if not insist and (array.dtype != np.uint8 or min(array.shape[:2]) < _SMALLEST_IMAGE):
        return None
    if array.dtype != np.uint8:
        levels = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        array = ((levels - levels.min()) * 255 / (np.ptp(levels) or 1)).astype(np.uint8)
    return array[:, :, 0] if array.shape[2:] == (1,) else array
