"""Progress bars and tables. Users' text is never read as markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table


def progress_bar(shown: bool = True) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    console = Console(stderr=True, quiet=not shown)
    return Progress(*columns, TimeRemainingColumn(elapsed_when_finished=True), console=console, refresh_per_second=2)


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
