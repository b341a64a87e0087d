"""Text and notebook displays for objects that read best as a short table."""

from html import escape


class Tabular:
    """Shows `_rows()` under `_title()`, as aligned text or as an HTML table."""

    def _title(self) -> str:
        return type(self).__name__

    def _rows(self) -> list[tuple[str, object]]:
        raise NotImplementedError

    def _cells(self) -> list[tuple[str, str]]:
        return [
            (name, f"{value:.8g}" if isinstance(value, float) else str(value))
            for name, value in self._rows()
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        width = max(len(name) for name, _ in cells)
        return "\n".join([self._title(), *(f"  {name:{width}}  {text}" for name, text in cells)])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left;padding:0 .6em"'
        rows = "".join(
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>"
            for name, text in self._cells()
        )
        # The class keeps a notebook from typesetting dollar signs in users' labels.
        caption = f"<caption>{escape(self._title())}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'
