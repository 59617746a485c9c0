"""The study: described in YAML or in Python, checked at once, and run on request."""

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ensemble.core.errors import EnsembleError, suggest
from ensemble.core.markets import Markets
from ensemble.core.panel import Panel
from ensemble.data.quality import DataQuality
from ensemble.engine.walk import Walk, check_causality
from ensemble.evidence.outcome import Outcome
from ensemble.live.reply import Update
from ensemble.live.request import Request
from ensemble.live.update import updating
from ensemble.runtime.runner import Progress, Runtime
from ensemble.runtime.workers import one_thread
from ensemble.store.opening import writing
from ensemble.study.config import StudyConfig
from ensemble.study.prices import Prices, qualities_of
from ensemble.study.rehearsal import qualities_with_rates, rehearse
from ensemble.study.result import Result
from ensemble.study.saving import prepare, save
from ensemble.study.source import StudySource
from ensemble.study.walking import walk_study, with_extras_tested


class Study:
    """A walk-forward study. Its keywords are the sections of a study file.

    Besides `markets` and `trade`, or `universe`, they are `components`, `knowledge`, `collaboration`,
    `meta_goal`, `supervisors`, `walk_forward`, `target`, `execution`, `extra_components`, `leads`, `seed`
    and `plugins`.

    `markets` may be a CSV file with a row for each.

    A market is a path, a DataFrame or a dictionary of settings; a part is an object or a dictionary with
    a `type`. A section left out takes its standard value. Settings are checked at once, and files are read
    only by `check`, `run` and `update`, apart from the tickers of a universe.

    >>> from ensemble.planted import simulate
    >>> study = Study(
    ...     markets=simulate("steady", bars=600).markets,
    ...     trade="target",
    ...     components={"trend": {"type": "Trend", "length": 50}},
    ...     meta_goal={"components": ["trend"]},
    ... )
    >>> study.run(jobs=1).signals["score"].between(-1, 1).all().item()
    True
    """

    def __init__(
        self,
        markets: Mapping[str, Any] | str | Path | None = None,
        trade: str | Sequence[str] | None = None,
        **sections: Any,
    ) -> None:
        if isinstance(markets, str | Path) and Path(markets).suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise EnsembleError(f"to read a study file, use Study.from_yaml({str(markets)!r}).")
        self.config = StudyConfig({"markets": markets, "trade": trade, **sections}, Path.cwd())

    def __repr__(self) -> str:
        sections = self.config.sections
        if self.config.is_universe:
            return f"<Study of a universe of {len(sections.trade):,} markets>"
        return f"<Study trading {', '.join(sections.trade)}, on the markets {', '.join(sections.markets)}>"

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        """Read a study file. Its `plugins` are Python, and are run."""
        source = StudySource.read(Path(path))
        return cls.of(StudyConfig(source.content, source.path.parent, source))

    @classmethod
    def of(cls, config: StudyConfig) -> Self:
        """The study that has this checked configuration."""
        study = cls.__new__(cls)
        study.config = config
        return study

    def replace(self, **sections: Any) -> Self:
        """The same study with these sections in place of its own."""
        return self.of(StudyConfig(self.config.given | sections, self.config.folder))

    def markets(self, trade: str | None = None) -> Markets:
        """What a component is given: all the markets, on the calendar of the traded one.

        In a portfolio `trade` says which one, by default the first. Try a component on it with
        `component.compute(study.markets())`.
        """
        traded = self._current().sections.trade
        if trade is not None and trade not in traded:
            raise EnsembleError(f"the study does not trade '{trade}'. {suggest(trade, traded)}")
        prices = Prices.read(self.config)
        name = trade or next(iter(prices.aligned))
        if name not in prices.aligned:
            raise EnsembleError(f"'{name}' has no bars in the study's years.")
        return prices.baskets.added().views[name]

    def panel(self) -> Panel:
        """What a `PanelComponent` is given. Try one with `component.compute(study.panel())`."""
        return Prices.read(self._current()).baskets.added()

    def check(self, strict: bool = False) -> list[DataQuality]:
        """Check the data and the components' causality without training, and say what was read."""
        prices = Prices.read(self._current())
        self.config.code.install()
        with one_thread():
            joining = check_causality(self.config.plans, prices.panel, strict)
        rehearse(prices, joining.first_bars)
        return qualities_with_rates(prices, joining.sidelined)

    def run(
        self,
        out: str | Path | None = None,
        *,
        jobs: int | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
        reveal: bool = False,
    ) -> Result:
        """Walk forward, on all cores unless `jobs` says otherwise. With `out`, cache and save there.

        With `reveal` it goes on through `walk_forward.holdout`, which the folder counts.
        """
        prices, folder = Prices.read(self._current(), reveal), None if out is None else Path(out)
        with writing(folder) if folder else nullcontext() as opened:
            if opened:
                prepare(self.config, opened)
            runtime = Runtime(jobs, cluster, progress)
            walks = self.walk(prices, folder, runtime)
            outcome = Outcome(walks, qualities_of(prices, walks))
            result = Result(
                self.config, prices, with_extras_tested(outcome, self.config, prices, folder, runtime)
            )
            return save(result, folder, jobs) if folder else result

    def update(
        self,
        out: str | Path,
        *,
        accept_stale: bool = False,
        accept: str | dt.date | Sequence[str | dt.date] = (),
        holdings: str | Path | Mapping[str, float] | None = None,
        capital: float | None = None,
        fills: str | Path | pd.DataFrame | Sequence[Mapping[str, Any]] | None = None,
        change: bool = False,
        dry_run: bool = False,
        undo: bool = False,
        jobs: int | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
    ) -> Update:
        """Add rows for new bars to those published in `out`, which stand, and give the next orders.

        A market whose bar is late or suspect waits alone, and all wait if most are, unless `accept_stale` is
        set. `accept` takes a suspect's own `accept`, such as `"corn:2024-03-15"`, or a bare date. For a
        folder of version 0.1.0, `accept="plug-ins"` says that edited plug-ins do just what they did.

        `holdings` are the shares or contracts really held: by market, as a broker's export, or as a CSV file
        with the columns `market` and `holding`. `capital` is what orders are sized on from now on. `fills`
        are the real ones, with `date`, `market`, `quantity` and `price`; each is kept once. With `change`,
        the folder goes on under this study though it had another. `dry_run` changes nothing in the folder,
        and `undo` withdraws the last update. An order is `new` until this method has returned it, or the
        command has printed it, once.
        """
        dates = [accept] if isinstance(accept, str | dt.date) else accept
        request = Request(
            accept_stale, tuple(map(str, dates)), holdings, capital, dry_run, undo, change, fills
        )
        with updating(self._current(), Path(out), request, Runtime(jobs, cluster, progress)) as done:
            return done

    def walk(self, prices: Prices, folder: Path | None, runtime: Runtime) -> dict[str, Walk]:
        """Each traded market's walk forward over these prices, with the folder's cache. Hold its lock."""
        return walk_study(self.config, prices, folder, runtime)

    def _current(self) -> StudyConfig:
        """The configuration, with any tickers that a universe's files have gained since it was made."""
        self.config = self.config.current()
        return self.config
