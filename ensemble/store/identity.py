"""What makes two studies the same study, and what differs when they are not.

Settings are compared as values, so the order of keys, comments, and new fields with defaults are no change.
"""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from ensemble.core.spec import stated
from ensemble.runtime.versions import has_changed

METHOD = 3
"""Goes up with each release that gives other signals or holdings for the same settings and prices."""
FREE = (
    "path",
    "contracts",
    "dataset",
    "columns",
    "date_format",
    "decimal",
    "encoding",
    "symbol",
    "sheet",
    "sort",
    "ticker",
    "accept",
)
"""A market's settings that say where its prices are, or what its broker calls it. They may change."""
CLOSING = ("calendar", "session_close", "stamped")
TIMING = (*CLOSING, "delay")
COMPOSITION = ("components", "knowledge", "collaboration")

Settings = dict[str, Any]


class Difference(NamedTuple):
    """One setting, by its path of keys, with its value before and now. None is unset.

    >>> print(Difference(("execution", "fill"), "auto", "next_close"))
    execution.fill was "auto" and is now "next_close"
    """

    place: tuple[str, ...]
    old: Any
    new: Any

    def __str__(self) -> str:
        name = ".".join(self.place)
        if self.old is None and isinstance(self.new, Mapping):
            return f"{name} was added"
        if self.new is None and isinstance(self.old, Mapping):
            return f"{name} was removed"
        old, new = ("unset" if value is None else json.dumps(value) for value in (self.old, self.new))
        return f"{name} was {old} and is now {new}"


class Identity(BaseModel):
    """A study's settings and the user's code. Prices, and where files are kept, are no part of it."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    settings: Settings
    """With every default written out."""
    stated: Settings
    """The keys that the user wrote, as nested dictionaries."""
    related: dict[str, list[str]]
    """For each traded market, what `market: "*"` stood for."""
    code: dict[str, str] = {}
    """A digest for each of the user's files and classes."""
    plugin_text: str | None = None
    """A digest of the plug-ins, comments and all. It is None if there is other code of the user's."""
    format_1: str | None = None
    """Format 1 kept only one digest of the settings and `plugin_text`. It stands in for `code`."""

    @property
    def fingerprint(self) -> str:
        """A short name for it, which the order of keys does not change."""
        meant = json.dumps([stated(meaning(self.settings)), self.code], sort_keys=True)
        return self.format_1 or sha256(meant.encode()).hexdigest()[:32]

    def changed_settings(self, now: "Identity") -> list[Difference]:
        """A setting that both leave to its default is no change, even where that default has moved.

        Another standard composition is one.
        """
        old_stated = self.stated | {name: self.settings[name] for name in self.left_standard(now)}
        return list(_differences(meaning(self.settings), meaning(now.settings), old_stated, now.stated, ()))

    def left_standard(self, now: "Identity") -> list[str]:
        """The sections of parts that both leave to the standard study."""
        return [name for name in COMPOSITION if name not in self.stated | now.stated]

    def with_facts_of(self, now: "Identity", with_delay: bool) -> tuple["Identity", list[Difference]]:
        """With the facts that were unset and have been stated since, and those additions.

        They are when a market closes, and which way round a file of rates is quoted. A newer method may
        insist on a `delay` too.
        """
        markets, added = dict(self.settings["markets"]), []
        for name in markets.keys() & now.settings["markets"].keys():
            for key in TIMING if with_delay else CLOSING:
                if key not in markets[name] and (value := now.settings["markets"][name].get(key)) is not None:
                    markets[name] = markets[name] | {key: value}
                    added.append(Difference(("markets", name, key), None, value))

        execution, todays = dict(self.settings["execution"]), now.settings["execution"]
        if execution.get("cash"):
            execution["cash"] = _rates_as_read_now(execution["cash"], todays.get("cash"))
        if execution.get("fx"):
            fx = todays.get("fx") or {}
            execution["fx"] = {
                name: _rates_as_read_now(own, fx.get(name)) for name, own in execution["fx"].items()
            }
        settings = self.settings | {"markets": markets, "execution": execution}
        return self.model_copy(update={"settings": settings}), sorted(added)

    def changed_code(self, now: "Identity") -> list[str]:
        """The files and classes that do something else now."""
        if not self.format_1:
            names = self.code | now.code
            return [name for name in names if has_changed(self.code.get(name), now.code.get(name))]
        # A script's classes were known by their bytecode, which cannot be checked any more.
        if not now.code or not now.plugin_text or _format_1(self.settings, now.plugin_text) == self.format_1:
            return []
        return ["a plug-in (or just a comment in it, which version 0.1.0 did not tell apart)"]


def meaning(settings: Settings) -> Settings:
    """The settings without those that make no other study."""
    markets = {name: _without(market, FREE) for name, market in settings["markets"].items()}
    # Like the length of the files, `end` only says how far the study has come.
    walk_forward, trade = _without(settings["walk_forward"], ("end",)), settings["trade"]
    trade = sorted(trade) if isinstance(trade, list) else trade
    return settings | {"plugins": None, "markets": markets, "walk_forward": walk_forward, "trade": trade}


def _rates_as_read_now(saved: Any, now: Any) -> Any:
    """Today's entry for a file of rates, unless it is another file or a stated direction has changed."""
    if not isinstance(now, dict):
        return saved
    entry = saved if isinstance(saved, dict) else {"path": saved}
    is_same = entry["path"] == now["path"] and entry.get("quoted") in (None, now.get("quoted"))
    return now if is_same else saved


def _without(settings: Settings, keys: tuple[str, ...]) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def _differences(
    old: Settings, new: Settings, old_stated: Settings, new_stated: Settings, above: tuple[str, ...]
) -> Iterator[Difference]:
    """A value that differs counts if the user stated it, then or now, or if it cannot have been a default."""
    for key in old | new:
        before, now, place = old.get(key), new.get(key), (*above, key)
        if isinstance(before, dict) and isinstance(now, dict):
            yield from _differences(before, now, old_stated.get(key, {}), new_stated.get(key, {}), place)
        elif before != now and repr(before) != repr(now):  # An estimator's setting may be NaN.
            is_entry = isinstance(before, dict) or isinstance(now, dict)
            has_no_default = key == "type" or "parameters" in above or (key in TIMING and "markets" in above)
            if is_entry or has_no_default or key in old_stated or key in new_stated:
                yield Difference(place, before, now)


def _format_1(settings: Settings, plugin_text: str) -> str:
    """The digest that format 1 kept."""
    meant: Settings = stated(settings) | {"plugins": plugin_text}
    meant["markets"] = meaning(meant)["markets"]
    # The migration adds `compounding` and `kind`, which format 1 took for granted.
    meant["execution"] = _without(meant["execution"], ("compounding",))
    for market in meant["markets"].values():
        market.pop("kind", None)
        market.update(
            {key: sorted(value.items()) for key, value in market.items() if isinstance(value, dict)}
        )
    return sha256(json.dumps([meant, []]).encode()).hexdigest()[:32]
