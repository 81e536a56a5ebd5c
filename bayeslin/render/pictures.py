"""Figures as image files, in memory."""

import base64
import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"dpi": 170, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None}},
}


def image_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as "png" or "pdf"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, **_OPTIONS[kind])
    return buffer.getvalue()


def data_uri(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(image_bytes(figure, 'png')).decode()}"
