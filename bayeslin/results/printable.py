"""Results that print as text in a terminal and as HTML in a notebook."""

import sys

from bayeslin.render.document import Document
from bayeslin.render.text import to_text


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook."""

    document: Document

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from bayeslin.render.html import to_html

        return to_html(self.document)


def summary_of(document: Document) -> Summary:
    summary = Summary(to_text(document, sys.stdout).rstrip("\n"))
    summary.document = document
    return summary


class Printable:
    def _document(self) -> Document:
        raise NotImplementedError

    def summary(self) -> Summary:
        """The text that `print` shows."""
        return summary_of(self._document())

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
