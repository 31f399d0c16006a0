"""How results look when printed, and in a notebook."""

from typing import Any


class Shown:
    def __str__(self: Any) -> str:
        from riskmdp.report.display import text

        return text(self)

    def _repr_html_(self: Any) -> str:
        from riskmdp.report.display import html

        return html(self)
