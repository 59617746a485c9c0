"""What a component sees: every market's bars, on the traded market's calendar."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, recent_totals, shift
from ensemble.core.errors import EnsembleError, suggest

Relation = Literal["positive", "negative", "unknown"]
PriceMode = Literal["percent", "points"]
PRICE_COLUMNS = ("open", "high", "low", "close")
COLUMNS = (*PRICE_COLUMNS, "volume")
"""Any other column of a market's bars is a field, and is never treated as a price."""
ROLL_FIELDS = ("held_month", "next_month", "roll_day", "roll_gaps", "roll_spread", "roll_spread_open")
"""The fields of a future whose delivery months are known, beside the real `unadjusted_close`.

- `held_month` is the month that each bar's order is for, as 202403, and `next_month` the one after it.
- `roll_day` is when the roll between them is to be ordered, in days from 1970.
- `roll_gaps` is the real close less the continuous one.
- `roll_spread` is the close of the month just left, less the held month's. `roll_spread_open` is for opens.
"""
ROLL_GRACE = 2
"""Bars that a roll waits for its month. Then a later one is taken, or with none the position is closed."""
CARRY_LASTS = 120
"""Bars that a carry figure stands for when later ones are blank."""
RECENT_OPENS = 20
"""The bars that show whether a file has real opens at the time."""
SAME_PRICE = 1e-6
"""Prices this close, relative to their size, differ only by a vendor's rounding."""
SLIGHT_GAP = 0.2
"""A gap of this share of a day's usual move is minutes of trading. A share's night is about half of it."""


@dataclass(frozen=True, eq=False)
class Market:
    """One market's bars. They are NaN before its first bar, and wherever its last one has gone stale.

    `market.close` and `market["close"]` are the same series. Any other numeric column of its file is a field,
    read by its name in lower case. `relation` is how it is believed to lead the traded market, and `prices`
    says whether its moves are measured in percent or in points.

    >>> dates = pd.bdate_range("2024-01-01", periods=2)
    >>> bars = pd.DataFrame({"close": [99.5, 101.0], "carry": [0.02, 0.03]}, dates)
    >>> bund = Market("bund", bars)
    >>> bund.close.tolist(), "carry" in bund, "volume" in bund
    ([99.5, 101.0], True, False)
    """

    name: str
    bars: pd.DataFrame
    relation: Relation = "unknown"
    prices: PriceMode = "percent"
    late: bool = False
    """Whether its bar is, or may be, still unknown when other traded markets fill their orders."""
    asset_class: str | None = None
    """Markets that share one are peers."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """The fields that were kept out of `bars` because their timing is unknown, each with what to do."""

    def __getitem__(self, column: str) -> pd.Series:
        if column in self.withheld:
            raise EnsembleError(self.withheld[column])
        if column in self.bars:
            return self.bars[column]
        if (lowered := str(column).lower()) in self.bars:
            raise EnsembleError(f"columns are named in lower case. Write '{lowered}' for '{column}'.")
        raise EnsembleError(
            f"it needs the '{column}' column, but '{self.name}' has only {', '.join(self.bars.columns)}. "
            "Use a file that has it, or a measure that needs only closes."
        )

    def __contains__(self, column: str) -> bool:
        return column in self.bars or column in self.withheld

    def array(self, column: str) -> Floats:
        """The same as `market[column]`, as a read-only array, which is many times quicker to get."""
        if column not in self._arrays:
            return self[column].to_numpy(float)
        return np.asarray(self._arrays[column], float)

    @cached_property
    def _arrays(self) -> dict[str, Floats]:
        columns = zip(self.bars.columns.tolist(), self.bars.to_numpy().T, strict=True)
        return {column: values for column, values in columns if column not in self.withheld}

    def __getstate__(self) -> dict[str, Any]:
        """What has been worked out stays behind."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def cut(self, start: int, stop: int) -> "Market":
        """With only the bars from `start` up to, but not including, `stop`."""
        return replace(self, bars=self.bars.iloc[start:stop])

    @cached_property
    def slight_gaps(self) -> Flags:
        """Whether each open is so near the previous close that only minutes can lie between them."""
        close = self.array("close")
        previous = shift(close)
        moves = np.abs(close - previous)
        is_blank = np.isnan(moves)
        counts = recent_totals(~is_blank, 60)
        usual_move = recent_totals(np.where(is_blank, 0.0, moves), 60) / np.where(counts > 0, counts, np.nan)
        between = self._days_between
        days = between.copy()
        for bars in range(1, 5):
            np.fmin(days[bars:], between[:-bars], out=days[bars:])
        daily_move = usual_move / np.maximum(days, 1) ** 0.5
        return np.asarray(np.abs(self.array("open") - previous) <= SLIGHT_GAP * daily_move)

    @property
    def real_opens(self) -> Floats:
        """The opens that an order can fill at: NaN where there is none, or it repeats the previous close.

        Where many opens are repeats, one that differs slightly is no better. Within a session, though, the
        next trade is often at the last price, so there a repeat is real unless nearly all recent ones are.
        """
        if "open" not in self:
            return np.broadcast_to(np.nan, len(self.index))
        return np.where(self._has_copied_open, np.nan, self.array("open"))

    @cached_property
    def _has_copied_open(self) -> Flags:
        opens = self.array("open")
        repeats = np.abs(opens - shift(self.array("close"))) <= SAME_PRICE * np.abs(opens)
        share: Floats = recent_totals(repeats, RECENT_OPENS) / RECENT_OPENS
        share[:RECENT_OPENS] = np.nan
        in_session = self._days_between < 0.5
        return np.where(in_session, repeats & ~(share < 0.9), repeats | (self.slight_gaps & (share > 0.3)))

    @property
    def _days_between(self) -> Floats:
        times = np.asarray(self.index, "M8[us]")
        days = np.full(len(times), np.nan)
        days[1:] = (times[1:] - times[:-1]) / np.timedelta64(1, "D")
        return days

    def opens_for(self, fill: str) -> Floats:
        """The opens that orders fill at under this `execution.fill`, and NaN where they fill at a close."""
        at_open = self.fills_at_open(fill)
        if not at_open.any():
            return np.broadcast_to(np.nan, len(self.index))
        return np.where(at_open, self.array("open"), np.nan)

    def fills_at_open(self, fill: str) -> Flags:
        """Whether a waiting order fills at each bar's open under this `execution.fill`. It is read-only."""
        if fill not in self._fills_at_open:
            is_for_open = self.orders_for_open(fill)
            at_open = np.concatenate([is_for_open[:1], is_for_open[:-1]])
            if at_open.any():
                at_open &= ~np.isnan(self.real_opens if fill == "auto" else self.array("open"))
            at_open.flags.writeable = False
            self._fills_at_open[fill] = at_open
        return self._fills_at_open[fill]

    @cached_property
    def _fills_at_open(self) -> dict[str, Flags]:
        """The guards, the labels of each horizon and the account all ask."""
        return {}

    def orders_for_open(self, fill: str) -> Flags:
        """Whether the order decided at each bar's close is for the next open, under this `execution.fill`.

        Under `auto` it is while most of the last 20 opens were real.
        """
        if fill != "auto" or "open" not in self:
            return np.full(len(self.index), fill == "next_open" and "open" in self)
        is_real = ~np.isnan(self.real_opens)
        return np.asarray(recent_totals(is_real, RECENT_OPENS) > recent_totals(~is_real, RECENT_OPENS))

    @property
    def has_months(self) -> bool:
        """Whether it is a future whose delivery months are known, with the `ROLL_FIELDS`."""
        return self.prices == "points" and "held_month" in self.bars

    @property
    def index(self) -> pd.Index:
        """The dates of its bars."""
        return self.bars.index

    @property
    def open(self) -> pd.Series:
        """Each bar's first price."""
        return self["open"]

    @property
    def high(self) -> pd.Series:
        """Each bar's highest price."""
        return self["high"]

    @property
    def low(self) -> pd.Series:
        """Each bar's lowest price."""
        return self["low"]

    @property
    def close(self) -> pd.Series:
        """Each bar's last price."""
        return self["close"]

    @property
    def volume(self) -> pd.Series:
        """The amount traded in each bar."""
        return self["volume"]

    @property
    def carry_points(self) -> pd.Series:
        """What holding earns in a year if prices stand still, in points. NaN without a `carry` field."""
        if "carry" not in self:
            return pd.Series(np.nan, self.index)
        points = self["carry"] * self.close if self.prices == "percent" else self["carry"]
        return points.ffill(limit=CARRY_LASTS)


class NotSent(BaseException):
    """A task asked for a market that it was sent without. Its one argument is that market's name.

    It is no `Exception`, so that it passes through a component's own error handling.
    """


def _not_sent(name: str) -> Market:
    raise NotSent(name)


@dataclass(frozen=True, eq=False, repr=False)
class LazyMarkets(Mapping[str, Market]):
    """Markets by name, each made when it is first asked for.

    In a portfolio every market is related to every other, but a component reads only a few. So aligning,
    cutting and shuffling cost nothing for the rest.
    """

    names: Collection[str]
    make: Callable[[str], Market]
    made: dict[str, Market] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Market:
        if name not in self.made:
            if name not in self.names:
                raise KeyError(name)
            self.made[name] = self.make(name)
        return self.made[name]

    def cut(self, name: str, start: int, stop: int) -> Market:
        """One of them, with only the bars from `start` up to, but not including, `stop`."""
        return self[name].cut(start, stop)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> tuple[type["LazyMarkets"], tuple[object, ...]]:
        made = self.made if self.make is _not_sent else dict(self)
        return LazyMarkets, (tuple(self.names), _not_sent, made)


class Expert(Protocol):
    """What markets and panels need of a `Component` to give its output."""

    @classmethod
    def evaluate_many(cls, variants: Sequence[Any], markets: "Markets") -> Floats:
        """(variants, bars): their outputs on one market."""

    def evaluate_panel(self, panel: Any) -> Floats:
        """(dates, markets): its outputs on a whole panel."""


@dataclass(frozen=True, eq=False)
class Markets:
    """The traded market and its related ones, all on one index.

    A related market's row holds the latest of its bars that had closed when the traded market's order for
    that row fills. So any value on a row may be used for that row's decision. In a portfolio the other traded
    markets are related ones too, as are two baskets of them, `peers` and `partners`.

    >>> dates = pd.bdate_range("2024-01-01", periods=3)
    >>> stocks = Market("stocks", pd.DataFrame({"close": [100.0, 101.0, 103.0]}, dates))
    >>> dollar = Market("dollar", pd.DataFrame({"close": [50.0, 49.0, 47.0]}, dates), relation="negative")
    >>> markets = Markets({"stocks": stocks, "dollar": dollar}, trade="stocks")
    >>> (markets.sign("dollar") * markets["dollar"].close.diff()).tolist()
    [nan, 1.0, 2.0]
    """

    by_name: Mapping[str, Market]
    trade: str
    bars_per_year: float = 252.0
    from_panel: Mapping[str, Floats] = field(default_factory=dict)
    """On the same bars, the traded market's column of each panel component that is an input to another."""
    fill: str = "auto"
    """The study's `execution.fill`, by which an expert can tell which bar an order will earn."""
    _outputs: dict[int, tuple[Expert, Floats]] = field(default_factory=dict, init=False, repr=False)

    def __repr__(self) -> str:
        return f"<Markets {', '.join(self.by_name)}, on the {len(self):,} bars of {self.trade}>"

    @property
    def traded(self) -> Market:
        """The market that orders are for."""
        return self.by_name[self.trade]

    @property
    def index(self) -> pd.Index:
        """The dates that all the markets share here."""
        return self.traded.index

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __getitem__(self, name: str | None) -> Market:
        """The named market; the traded one for None."""
        if name is None:
            return self.traded
        if name not in self.by_name:
            is_column = str(name).lower() in COLUMNS
            remedy = f"Write markets.traded.{name.lower()}." if is_column else suggest(name, self.by_name)
            raise EnsembleError(f"unknown market '{name}'. {remedy}")
        return self.by_name[name]

    def sign(self, name: str | None) -> int:
        """-1 for a market that is believed to lead the traded one negatively, otherwise 1."""
        return -1 if self[name].relation == "negative" else 1

    def cut(self, start: int, stop: int) -> "Markets":
        """The same markets with only the bars from `start` up to, but not including, `stop`."""
        by_name = self.by_name
        whole = by_name if isinstance(by_name, LazyMarkets) else LazyMarkets(by_name, by_name.__getitem__)
        cut = LazyMarkets(by_name, lambda name: whole.cut(name, start, stop))
        from_panel = {key: values[start:stop] for key, values in self.from_panel.items()}
        return replace(self, by_name=cut, from_panel=from_panel)

    def in_use(self) -> list[str]:
        """The traded market, and the others that have been asked for so far."""
        made = getattr(self.by_name, "made", self.by_name)
        return [name for name in self.by_name if name in made or name == self.trade]

    def only(self, needs: Collection[str]) -> "Markets":
        """A copy that is small to send and to hash, with just the traded market and those named.

        Asking the copy for any other raises `NotSent`.
        """
        sent = {name: self.by_name[name] for name in self.by_name if name in needs or name == self.trade}
        return replace(self, by_name=LazyMarkets(tuple(self.by_name), _not_sent, sent))

    def lent(self) -> "Markets":
        """The same markets, in frames that the borrower may change without anyone else seeing it."""
        copies = LazyMarkets(self.by_name, lambda name: self.by_name[name].cut(0, len(self)))
        lent = replace(self, by_name=copies, from_panel=dict(self.from_panel))
        object.__setattr__(lent, "_outputs", self._outputs)
        return lent

    def output(self, component: Expert) -> pd.Series:
        """Another component's output on these bars, computed once however many build on it."""
        return pd.Series(self.outputs([component])[0], self.index, copy=False)

    def outputs(self, components: Sequence[Expert]) -> Floats:
        """The same for many components, as a row each."""
        wanted: dict[type[Expert], dict[int, Expert]] = {}
        for component in components:
            if id(component) not in self._outputs:
                wanted.setdefault(type(component), {})[id(component)] = component
        for kind, variants in wanted.items():
            rows = kind.evaluate_many(list(variants.values()), self)
            for component, row in zip(variants.values(), rows, strict=True):
                # Holding the component keeps its id from passing to another object.
                self._outputs[id(component)] = (component, row)
        known = [self._outputs[id(component)][1] for component in components]
        return np.array(known).reshape(len(components), len(self))

    def __reduce__(self) -> tuple[type["Markets"], tuple[object, ...]]:
        # Remembered outputs are keyed by identity, which means nothing in another process.
        return Markets, (self.by_name, self.trade, self.bars_per_year, self.from_panel, self.fill)
