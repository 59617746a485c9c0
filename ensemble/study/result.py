"""What a run gives back."""

from pathlib import Path

from ensemble.study.findings import Findings
from ensemble.study.saving import save


class Result(Findings):
    """A finished study: its `signals`, `returns`, `trades`, `orders`, `summary` and `figures`, and `save`.

    Each table has the columns of the CSV file of its name.
    """

    def save(self, folder: str | Path) -> Path:
        """Write the output folder, in place of any results that it has, and give its path."""
        save(self, Path(folder))
        return Path(folder)
