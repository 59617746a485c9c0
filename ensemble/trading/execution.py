"""How signals are traded: fills, costs, sizing and stops."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PrivateAttr, Tag, field_validator, model_validator

from ensemble.core.errors import EnsembleError, blame, suggest
from ensemble.core.markets import Market, PriceMode
from ensemble.core.spec import Spec
from ensemble.core.text import listed
from ensemble.data.source import ExchangeRateFile, RateFile, Source, TimeOfDay, Zone
from ensemble.trading.costs import Amount, BasisPoints, Costs, costs_in
from ensemble.trading.moves import FILL_WORDS, Fill

Sizing = Literal["proportional", "unit", "volatility", "weights"]
Compounding = Literal["half", "full", "none"]
Kind = Literal["share", "future"]
Trading = Literal["normal", "reduce_only", "closed"]
Rebalance = Literal["weekly", "monthly"]
Weight = Annotated[float, Field(ge=-100, le=100)]
MaxWeight = Annotated[float, Field(ge=0, le=100)]
Places = Annotated[int | float, Field(ge=0, le=10_000)]
# Yahoo tells pence from pounds by a small letter.
Currency = Annotated[
    str,
    Field(pattern=r"^[A-Za-z]{3,5}$"),
    AfterValidator(lambda code: "GBX" if code == "GBp" else code.upper()),
]
# A tag in brackets keeps the class's name out of the path of keys that an error shows.
RateEntry = Annotated[RateFile, Tag("[entry]")]
ExchangeRateEntry = Annotated[ExchangeRateFile, Tag("[entry]")]

DEFAULT_TILT = 0.1
TOP_FIFTH = 0.2
NO_LIMIT = 1e9
MINUTES_A_DAY = 24 * 60
# A share of capital this large was meant as a percentage, unless the account is levered that far.
SMALLEST_PERCENTAGE = 5
# Quotes in hundredths of a currency: pence, South African cents, agorot and US cents.
SUBUNITS = {"GBX": "GBP", "ZAC": "ZAR", "ILA": "ILS", "USX": "USD"}

REFUSED: dict[PriceMode, list[str]] = {"percent": costs_in("points"), "points": [*costs_in("bp"), "funding"]}
# Valid in both modes, but beside futures they would be absurd for a share.
FOR_CONTRACTS = [*costs_in("contract"), "point_value"]
REMEDIES: dict[PriceMode, str] = {
    "percent": "Give costs in basis points (cost_bps, slippage_bps, holding_bps), or set `prices: points`.",
    "points": "A back-adjusted price has no level to take basis points of. "
    "Use cost_points, cost_per_contract, slippage_points or holding_points.",
}


class Listing(Source, Costs):
    """One market's prices, its own costs and limits, and how the broker quotes and names it."""

    kind: Kind | None = None
    """A `share` is paid for, and a `future` is held on margin. Unset, it is a future if its prices are in
    points, and else a share."""
    currency: Currency | None = None
    """The currency of its quotes, if not the account's. `GBX` is pence."""
    ticker: str | None = None
    """The broker's symbol, for orders. Unset, it is the market's name."""
    max_holding: Amount | None = None
    """The most shares or contracts to hold, long or short."""
    max_order: Annotated[float, Field(gt=0, le=1e12)] | None = None
    """The most to trade on one bar. The rest follows on the next bars."""
    trading: Trading | None = None
    """With `reduce_only` the holding may only shrink, and with `closed` it is sold. Unset, it is `normal`."""
    margin: Amount | None = None
    """The margin for one contract, in the market's currency."""


class ListingTerms(NamedTuple):
    """What trading needs of a market's listing, apart from its costs."""

    currency: str | None = None
    ticker: str | None = None
    timezone: str | None = None
    stamped: str | None = None
    calendar: str | None = None
    prices: PriceMode = "percent"
    kind: Kind | None = None
    max_holding: float | None = None
    max_order: float | None = None
    trading: Trading | None = None
    margin: float | None = None


class Session(Spec):
    """The hours in which orders may fill. `09:30-16:00`, alone or as `hours`, gives `start` and `end`.

    >>> Session(hours="18:00-02:30").minutes
    510
    """

    start: TimeOfDay
    """The time of the first fill, such as `09:30`."""
    end: TimeOfDay
    """The time by which the last order has filled. It may be on the next day."""
    flat: bool = False
    """End each session with no position. Otherwise positions are kept until the next."""
    timezone: Zone | None = None
    """The zone of these hours. Unset, it is the market's; or else the file's own clock, or UTC."""

    @model_validator(mode="before")
    @classmethod
    def _from_hours(cls, given: Any) -> Any:
        given = {"hours": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping) or not isinstance(given.get("hours"), str):
            return given
        start, _, end = given["hours"].partition("-")
        others = {key: value for key, value in given.items() if key != "hours"}
        return {"start": start.strip(), "end": end.strip()} | others

    @property
    def first_minute(self) -> int:
        """`start`, in minutes after midnight."""
        return _minute_of_day(self.start)

    @property
    def minutes(self) -> int:
        """Its length. One that ends when it starts takes the whole day."""
        return (_minute_of_day(self.end) - self.first_minute - 1) % MINUTES_A_DAY + 1


class Stop(Spec):
    """A stop that trails the best close since entry.

    A long's level is the highest so far of `close - multiple * unit`, and a short's the lowest of
    `close + multiple * unit`. Three average true ranges of a month's bars leave room for ordinary noise.
    """

    measure: Literal["atr", "std"] = "atr"
    """The unit of distance: the average true range, or the standard deviation of close-to-close moves."""
    multiple: Annotated[float, Field(gt=0, le=100)] = 3.0
    """How many such units the stop lies from the best close."""
    length: Annotated[int, Field(ge=2, le=100_000)] = 20
    """Bars over which the unit is measured."""


class Select(Spec):
    """Equal weights, long in the best markets by score and short in the worst. Each side is worth the equity.

    Each setting is a count, such as 50, or a share of that date's members, such as 0.2. Only members with an
    opinion are ranked, and a place that none can fill stays in cash. Of equal scores a holding comes first,
    and then the order is that of their names.

    >>> str(Select(top=0.2, bottom=10))
    'long the best 20% and short the worst 10'
    """

    top: Places = 0
    """How many of the best to hold long."""
    bottom: Places = 0
    """How many of the worst to hold short."""
    keep: Places | None = None
    """A holding stays while it is within this many of its end. Unset, it follows the costs: the dearer a
    trade, the further a holding may slip."""

    @field_validator("top", "bottom", "keep")
    @classmethod
    def _count_or_share(cls, size: float | None) -> float | None:
        if size is None or 0 < size < 1:
            return size
        if size != int(size):
            raise ValueError("write a whole number of markets, such as 50, or a share below 1, such as 0.2")
        return int(size)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.top and not self.bottom:
            raise ValueError("say how many to hold, such as `select: {top: 3}`")
        if self.top < 1 and self.bottom < 1 and self.top + self.bottom > 1:
            raise ValueError("top and bottom add up to more than all the members. Lower one")
        if self.keep is None:
            return self
        for key, size in (("top", self.top), ("bottom", self.bottom)):
            is_comparable = self.keep == 0 or (self.keep < 1) == (size < 1)
            if is_comparable and self.keep < size:
                raise ValueError(f"keep counts from the same end as {key}, so it must be at least {size:g}")
        return self

    def __str__(self) -> str:
        sides = []
        if self.top:
            sides.append(f"long the best {_in_words(self.top)}")
        if self.bottom:
            sides.append(f"short the worst {_in_words(self.bottom)}")
        kept = "" if self.keep is None else f", keeping each while it is within {_in_words(self.keep)}"
        return " and ".join(sides) + kept


class Execution(Costs):
    """How signals become positions, when they fill and what they cost.

    The defaults are those of a small account in a liquid fund: 100,000 of capital, followed in proportion to
    the score, with orders filled at the next open for 1 bp, and at most twice the capital at work.

    >>> execution = Execution(sizing="volatility", target_volatility=0.15, stop={"multiple": 2})
    >>> execution.targets_volatility(markets=1), execution.stop.measure
    (True, 'atr')
    """

    fill: Fill = "auto"
    """Where an order decided at a close fills. `next_open` takes the next close on a bar with no open;
    `auto` does so too where the open only repeats the previous close, or most of the last 20 did."""
    sizing: Sizing = "proportional"
    """Follow the score, follow the signal at -1, 0 or 1, or scale the score to `target_volatility`. With
    `weights`, the score is the share of equity, as it is."""
    select: Select | None = None
    """Hold the best markets by score in equal weights, such as `{top: 3}`. A universe that states no `sizing`
    or `base` holds its top fifth."""
    buffer: Annotated[float, Field(ge=0, le=1)] = 0.05
    """Leave a position alone while it is within this share of a full position from the one wanted, and a
    number of shares while prices have moved their value by less than this share."""
    cost_band: bool = True
    """Follow the score only as fast as the market's costs warrant. Never done with `unit` or `weights`
    sizing, or where components are traded as they are. With `select`, it is what widens an unset `keep`."""
    capital: Annotated[float, Field(gt=0, le=1e15)] = 100_000.0
    """The money that the account starts with."""
    compounding: Compounding = "half"
    """The equity that positions are sized on. With `half` it falls with losses and recovers up to `capital`,
    with `full` it keeps all gains too, and with `none` it is always `capital`."""
    target_volatility: Annotated[float, Field(gt=0, le=2)] = 0.10
    """Annual volatility that volatility sizing and portfolios aim for: 0.10 is 10%."""
    max_exposure: Annotated[float, Field(gt=0, le=100)] = 2.0
    """Cap on long plus short positions, as a multiple of equity."""
    max_leverage: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Cap on the face value of longs plus shorts, as a multiple of equity. It needs real prices."""
    max_margin: Annotated[float, Field(gt=0, le=1)] | None = None
    """Cap on the markets' `margin` in all, as a share of equity: 0.3 is 30%."""
    max_volume: Annotated[float, Field(gt=0, le=1)] | None = None
    """Cap on each order, as a share of the median volume of the last 20 bars: 0.01 is 1%."""
    max_risk: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Cap on expected volatility, as a multiple of `target_volatility`; 2 if unset."""
    max_correlated_risk: Annotated[float, Field(ge=1, le=1000)] | None = None
    """The same for the volatility if every position lost at once; 10 if unset."""
    long_only: bool = False
    """Stay flat instead of going short."""
    stop: Stop | None = None
    """A trailing stop, tested at each close. After it is hit, that side waits for a fresh call."""

    session: Session | None = None
    """For intraday bars, the hours in which to trade, and whether to end them flat."""
    currency: Currency | None = None
    """The account's currency. Needed when markets are quoted in different ones."""
    fx: dict[Currency, Annotated[float, Field(gt=0)] | Path | ExchangeRateEntry] | None = None
    """For each other currency, what one of it is worth in the account's, or a file of rates: `EURUSD.csv`,
    or `{path: CAD=X.csv, quoted: USDCAD}` where its name does not spell the pair."""
    cash: Annotated[float, Field(ge=-100, le=1000)] | Path | RateEntry | None = None
    """The yearly interest rate in percent, as a number or a file. Cash earns it, loans pay it, and Sharpe
    ratios are taken over it."""
    loan_bps: BasisPoints | None = None
    """What a loan costs a year on top of `cash`, in basis points, when shares cost more than the equity."""
    base: Literal["equal", "equal_risk"] | dict[str, Weight] | None = None
    """The shares of equity held when the score is 0: a weight for each market, `equal` or `equal_risk`."""
    tilt: MaxWeight | None = None
    """The share of equity that a score of 1 adds to a base weight, and -1 takes from it; 0.1 if unset."""
    max_weight: MaxWeight | dict[str, MaxWeight] | None = None
    """Cap on each market's position, long or short, as a share of equity: one for all, or by name."""
    rebalance: Rebalance | None = None
    """Trade only on the first bar of each week or month. Stops act at once."""
    benchmark: str | dict[str, Weight] | None = None
    """A market, or weights of markets, to compare with. They need not be traded."""

    _terms: ListingTerms = PrivateAttr(ListingTerms())
    _benchmark_markets: dict[str, tuple[Source, "Execution"]] = PrivateAttr(default_factory=dict)

    @field_validator("cash", mode="before")
    @classmethod
    def _without_percent_sign(cls, given: Any) -> Any:
        return given.removesuffix("%").strip() if isinstance(given, str) and given.endswith("%") else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.tilt is not None and self.base is None:
            raise ValueError("tilt moves a base allocation. Add one, such as `base: equal`")
        if self.currency in SUBUNITS:
            raise ValueError(
                f"an account is kept in {SUBUNITS[self.currency]}. Give {self.currency} to the market"
            )
        weights = self.base if isinstance(self.base, dict) else {}
        if (total := sum(map(abs, weights.values()))) > self.max_exposure + 1e-9:
            raise ValueError(
                f"the base weights add up to {total:g} times the capital, past max_exposure of "
                f"{self.max_exposure:g}. Write 60% as 0.6, or raise max_exposure"
            )
        if self.long_only and min(weights.values(), default=0) < 0:
            raise ValueError("a base weight is negative, which long_only forbids. Remove one or the other")
        limits = self.max_weight.values() if isinstance(self.max_weight, dict) else [self.max_weight or 0.0]
        shares = {
            "tilt": self.tilt or 0.0,
            "max_weight": max(limits, default=0.0),
            "benchmark": sum(map(abs, self.benchmark_weights.values())),
        }
        for key, share in shares.items():
            if share >= max(SMALLEST_PERCENTAGE, 2 * self.max_exposure):
                raise ValueError(
                    f"{key} is a share of capital, and {share:g} is out of reach. Write 10% as 0.1"
                )
        return self

    @model_validator(mode="after")
    def _one_way_to_size(self) -> Self:
        if self.sizing == "weights" and self.base is not None:
            raise ValueError("with `sizing: weights` the score is the whole weight. Remove it or `base`")
        if self.select is None:
            return self
        usual_target = type(self).model_fields["target_volatility"].default
        clashes = {
            f"sizing: {self.sizing}": self.sizing != "proportional",
            "base": self.base is not None,
            "stop": self.stop is not None,
            "target_volatility": self.target_volatility != usual_target,
        }
        for setting, is_set in clashes.items():
            if is_set:
                raise ValueError(
                    f"select holds equal weights by rank alone, so it cannot go with `{setting}`. Remove one"
                )
        if self.select.bottom and self.long_only:
            raise ValueError("select.bottom sells short, which long_only forbids. Remove one or the other")
        return self

    @property
    def holds_weights(self) -> bool:
        """Whether positions are stated shares of equity: by `select`, or by `sizing: weights`."""
        return self.select is not None or self.sizing == "weights"

    @property
    def terms(self) -> ListingTerms:
        """Of the market that these settings were made for."""
        # Asked for many times a market, and pydantic takes ten times as long to find `self._terms`.
        terms: ListingTerms = (self.__pydantic_private__ or {})["_terms"]
        return terms

    @property
    def is_future(self) -> bool:
        """Whether the market is held on margin, with nothing paid for it."""
        return self.terms.prices == "points" or self.terms.kind == "future"

    @property
    def is_contract(self) -> bool:
        """Whether the market's unit is a contract, and not a share."""
        return self.is_future or self.point_value not in (None, 1)

    @property
    def multiplier(self) -> float:
        """What one share or contract gains when the price rises by 1, in whole units of its currency.

        A contract's `point_value` is in those already, even if it is quoted in cents: 50 dollars for corn.
        """
        if self.is_contract and self.point_value:
            return self.point_value
        return 0.01 if self.terms.currency in SUBUNITS else 1.0

    @property
    def foreign_currency(self) -> str | None:
        """The market's currency, unless it is the account's."""
        own = _whole_currency(self.terms.currency)
        return own if self.currency and own != self.currency else None

    @property
    def is_paced(self) -> bool:
        """Whether positions follow their scores only as fast as pays."""
        return self.cost_band and self.sizing not in ("unit", "weights")

    @property
    def ends_flat(self) -> bool:
        """Whether each session ends with no position."""
        return self.session is not None and self.session.flat

    @property
    def tilt_size(self) -> float:
        """`tilt`, or its default."""
        return DEFAULT_TILT if self.tilt is None else self.tilt

    @property
    def benchmark_weights(self) -> dict[str, float]:
        """The stated benchmark's weights, if any."""
        return {self.benchmark: 1.0} if isinstance(self.benchmark, str) else self.benchmark or {}

    @property
    def benchmark_markets(self) -> Mapping[str, tuple[Source, "Execution"]]:
        """For each market in the benchmark, where its prices are and the terms that it is held on."""
        return self._benchmark_markets

    @property
    def rate_files(self) -> dict[tuple[str, ...], Path]:
        """The files of `cash` and `fx`, by their place in this section."""
        rates = {("cash",): self.cash} | {("fx", name): rate for name, rate in (self.fx or {}).items()}
        files: dict[tuple[str, ...], Path] = {}
        for place, rate in rates.items():
            if isinstance(rate, RateFile):
                files[place] = rate.path
            elif isinstance(rate, Path):
                files[place] = rate
        return files

    def with_rate_files(self, files: Mapping[tuple[str, ...], Path | None]) -> Self:
        """With these in place of `rate_files`."""
        moved = {name: _moved(rate, files.get(("fx", name))) for name, rate in (self.fx or {}).items()}
        fx = moved or self.fx
        return self.model_copy(update={"cash": _moved(self.cash, files.get(("cash",))), "fx": fx})

    def weight_limit(self, market: str) -> float:
        """The market's `max_weight`."""
        limit = self.max_weight.get(market) if isinstance(self.max_weight, dict) else self.max_weight
        return NO_LIMIT if limit is None else limit

    def targets_volatility(self, markets: int) -> bool:
        """Whether an account of so many markets is steered to `target_volatility`."""
        return self.base is None and not self.holds_weights and (self.sizing == "volatility" or markets > 1)

    def for_universe(self) -> Self:
        """With the top fifth selected, unless another way to size is stated."""
        if "sizing" in self.model_fields_set or self.base is not None or self.select is not None:
            return self
        for key in ("stop", "target_volatility"):
            if key in self.model_fields_set and getattr(self, key) is not None:
                raise EnsembleError(
                    f"a universe holds its top fifth in equal weights, which cannot go with `{key}`. Remove "
                    "it, or state a `sizing`."
                )
        return self.model_copy(update={"select": Select(top=TOP_FIFTH)})

    def for_market(self, listing: Listing) -> Self:
        """These settings, with one market's own costs and terms in place of the study's."""
        merged, prices = self.model_copy(update=listing.stated()), listing.prices
        merged._terms = ListingTerms(
            listing.currency,
            listing.ticker,
            listing.zone,
            listing.stamped,
            listing.calendar,
            prices,
            listing.kind,
            max_holding=listing.max_holding,
            max_order=listing.max_order,
            trading=listing.trading,
            margin=listing.margin,
        )
        for name in REFUSED[prices]:
            if getattr(merged, name):
                raise EnsembleError(f"{name} does not apply to prices in {prices}. {REMEDIES[prices]}")
        if prices == "points" and listing.kind == "share":
            raise EnsembleError("prices in points give a share no price to pay. Remove `kind` or `prices`.")
        if prices == "percent" and merged.rolls and listing.kind is None:
            raise EnsembleError(
                "it has `rolls`, but a market in percent is a share unless it says otherwise. Add "
                "`kind: future` to its entry if it is held on margin, or `kind: share` if it is paid for."
            )
        if (foreign := merged.foreign_currency) and foreign not in (self.fx or {}):
            raise EnsembleError(
                f"it is quoted in {foreign} and the account is in {self.currency}. Give the rates, as in "
                f"`fx: {{{foreign}: {foreign}{self.currency}.csv}}`."
            )
        return merged

    def for_markets(self, markets: Mapping[str, Listing], traded: Collection[str]) -> dict[str, Self]:
        """The same for all traded markets. Where modes mix, study-wide costs go to the markets they suit."""
        self._refuse_unknown_names(markets, traded)
        self._refuse_unsettled_currencies(markets, traded)
        self._refuse_too_few_to_select(len(traded))
        self._refuse_risk_caps_with_no_target(len(traded))

        shared = self.model_copy()
        shared._benchmark_markets = {}
        for name in self.benchmark_weights:
            if markets[name].prices == "points":
                raise EnsembleError(f"the benchmark '{name}' is in points, so it has no percent returns.")
            with blame(f"for '{name}'"):
                terms = Execution(currency=self.currency, fx=self.fx).for_market(markets[name])
            shared._benchmark_markets[name] = (markets[name], terms)

        self._refuse_less_than_a_contract(markets, traded)
        is_mixed = len({markets[name].prices for name in traded}) > 1
        executions = {}
        for name in traded:
            prices = markets[name].prices
            unsuited = REFUSED[prices] + FOR_CONTRACTS * (prices == "percent")
            suited = shared.model_copy(update=dict.fromkeys(unsuited)) if is_mixed else shared
            with blame(f"for '{name}'"):
                executions[name] = suited.for_market(markets[name])
        return executions

    def describe(self, market: Market, for_all: bool = False) -> str:
        """The fill, the price mode and the cost, in words. `for_all`, the market stands for a universe."""
        prices = market.prices
        mode = f"{prices}, quoted in {self.terms.currency}" if self.terms.currency else prices
        if prices == "points":
            mode += f", worth {self.point_value or 1:,g} each on capital of {self.capital:,.0f}"
        costs = (
            self.describe_costs(prices, market.has_months) + ", on both legs of each roll" * market.has_months
        )
        return f"Filled at {self._fill_words(market, for_all)}; prices in {mode}; cost {costs}."

    def _fill_words(self, market: Market, for_all: bool) -> str:
        words = [FILL_WORDS[self.fill]]
        if self.fill in ("auto", "next_open") and "open" not in market:
            words = [FILL_WORDS["next_close"], "as the file has no opens"]
        elif self.fill == "auto" and for_all:
            words.append("or at the next close where an open repeats the last close")
        elif self.fill == "auto" and (share := (~market.fills_at_open("auto")).mean()) >= 0.005:
            words.append(f"or at the next close on the {share:.0%} of bars where opens repeat the last close")
        if session := self.session:
            file_clock = "UTC" if getattr(market.index, "tz", None) else ""
            zone = session.timezone or self.terms.timezone or file_clock
            words.append(f"from {session.start} to {session.end} {zone}".rstrip())
        if self.ends_flat:
            words.append("ending flat")
        if self.select:
            words.append(str(self.select))
        if self.rebalance:
            words.append(f"rebalancing {self.rebalance}")
        return ", ".join(words)

    def _refuse_unsettled_currencies(self, markets: Mapping[str, Listing], traded: Collection[str]) -> None:
        """Rates that would convert nothing are refused too, or the account would be in the wrong money."""
        held = {_whole_currency(markets[name].currency) for name in (*traded, *self.benchmark_weights)}
        named = ", ".join(sorted(filter(None, held)))
        if self.fx and not any(listing.currency for listing in markets.values()):
            raise EnsembleError(
                f"fx converts nothing, as no market states its currency. Add `currency: {min(self.fx)}` "
                "to those that are quoted in it."
            )
        if self.currency is None and (len(held) > 1 or held & set(self.fx or ())):
            raise EnsembleError(f"some markets are quoted in {named}. Set the account's `currency`.")

    def _refuse_too_few_to_select(self, markets: int) -> None:
        if self.select is None:
            return
        if markets == 1:
            raise EnsembleError("select needs several markets to choose from. List them under `trade`.")
        places = int(self.select.top) + int(self.select.bottom)
        if places > markets:
            raise EnsembleError(
                f"select has {places:,} places, and only {markets:,} markets are traded. Lower it, or write "
                "a share of them as 0.2."
            )

    def _refuse_risk_caps_with_no_target(self, markets: int) -> None:
        for key in ("max_risk", "max_correlated_risk"):
            if getattr(self, key) and not self.targets_volatility(markets):
                raise EnsembleError(
                    f"{key} is a multiple of target_volatility, which does not size these positions. Remove "
                    "it, and use max_exposure."
                )

    def _refuse_less_than_a_contract(self, markets: Mapping[str, Listing], traded: Collection[str]) -> None:
        if len(traded) > 1 or self.sizing != "unit" or self.base is not None:
            return
        [name] = traded
        is_whole_contract = markets[name].prices == "points" and (markets[name].lot or self.lot or 1.0) >= 1
        if is_whole_contract and min(self.max_exposure, self.weight_limit(name)) < 1:
            raise EnsembleError(
                "the one contract of `sizing: unit` counts as 1 under max_exposure and max_weight, so a cap "
                "below 1 would never trade. Remove the cap, or choose another sizing."
            )

    def _refuse_unknown_names(self, markets: Collection[str], traded: Collection[str]) -> None:
        for key, weights in (("base", self.base), ("max_weight", self.max_weight)):
            for name in weights if isinstance(weights, dict) else ():
                if name not in traded:
                    remedy = "Add it to `trade`." if name in markets else suggest(name, traded)
                    raise EnsembleError(f"{key} names '{name}', which is not traded. {remedy}")
        for name in self.benchmark_weights:
            if name not in markets:
                raise EnsembleError(f"benchmark names the unknown market '{name}'. {suggest(name, markets)}")


def missing_point_values(executions: Mapping[str, Execution]) -> str | None:
    """A sentence that names the futures with no `point_value`, whose number of contracts means nothing."""
    names = [name for name, own in executions.items() if own.is_contract and own.point_value is None]
    if not names:
        return None
    return (
        f"No order is given, because no point_value is stated for {listed(names)}. Set it to the money "
        "that one contract gains for a point, such as 50, and run the study again."
    )


def _moved(rate: float | Path | RateFile | None, path: Path | None) -> float | Path | RateFile | None:
    """The same rate, read from another path if there is one."""
    if path is None:
        return rate
    return rate.model_copy(update={"path": path}) if isinstance(rate, RateFile) else path


def _in_words(size: float) -> str:
    return f"{100 * size:.3g}%" if size < 1 else f"{size:,}"


def _whole_currency(quoted: str | None) -> str | None:
    return quoted and SUBUNITS.get(quoted, quoted)


def _minute_of_day(time: str) -> int:
    hours, minutes = time.split(":")
    return 60 * int(hours) + int(minutes)
