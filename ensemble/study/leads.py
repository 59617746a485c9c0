"""The `leads` section: how asset classes are believed to lead one another."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from ensemble.core.asset_classes import class_kind, class_name, is_in_class, textbook_relation
from ensemble.core.config_errors import Place
from ensemble.core.errors import suggest
from ensemble.core.markets import Relation
from ensemble.data.baskets import class_baskets

StatedLeads = dict[str, dict[str, Relation]] | Literal["unknown"]

MOST_LEADERS = 12
"""The standard study lets only the largest so many classes lead, so that its cost stays linear in markets."""


class Leads:
    """A portfolio's classes, and the relations between them: the textbook's, with the `stated` ones on top.

    `asset_classes` has that of each traded market, and `markets` the names that no basket may take.

    >>> leads = Leads({"metals": {"stocks": "positive"}}, ["Bonds", "equity", "metal"], markets=[])
    >>> leads.relations_to("equity")
    {'bond': 'positive', 'metal': 'positive'}
    """

    def __init__(self, stated: StatedLeads, asset_classes: Sequence[str | None], markets: Collection[str]):
        self.has_beliefs = stated != "unknown"
        """Whether the textbook's leads and flows are believed."""
        self._stated = stated if isinstance(stated, Mapping) else {}
        self._sizes = Counter(map(class_name, asset_classes))
        self.baskets = class_baskets(asset_classes, markets)
        """The name of each class's basket."""
        self._relations: dict[str, dict[str, Relation]] = {}

    def relations_to(self, asset_class: str | None) -> dict[str, Relation]:
        """By basket, how the other classes are believed to lead this one."""
        follower = class_name(asset_class)
        if follower not in self._relations:
            relations = self._relations[follower] = {}
            for leader, basket in self.baskets.items():
                if leader != follower and (relation := self._relation(leader, follower)) != "unknown":
                    relations[basket] = relation
        return self._relations[follower]

    @cached_property
    def leaders(self) -> list[str]:
        """The baskets that the standard study follows: the largest classes', and any stated leader's."""
        if len(self._sizes) < 2:
            return []
        largest = self._by_size()[:MOST_LEADERS]
        leaders = []
        for name, basket in self.baskets.items():
            if name in largest or any(is_in_class(name, stated) for stated in self._stated):
                leaders.append(basket)
        return leaders

    def largest_of_kind(self, kind: str) -> str | None:
        """The basket of the class of this kind that has the most markets, if there is one."""
        return next((self.baskets[name] for name in self._by_size() if class_kind(name) == kind), None)

    def mistakes(self) -> Iterator[tuple[Place, str, str]]:
        """For each stated relation that could have no effect: its place, the problem and the key at fault."""
        for leader, followers in self._stated.items():
            yield from self._unknown_class(("leads",), leader)
            for follower in followers:
                yield from self._unknown_class(("leads", leader), follower)
                classes = [name for name in self.baskets if is_in_class(name, leader)]
                if len(classes) == 1 and classes == [
                    name for name in self.baskets if is_in_class(name, follower)
                ]:
                    yield ("leads", leader), "a class does not lead itself: peer_trend follows it.", follower

    def _unknown_class(self, place: Place, stated: str) -> Iterator[tuple[Place, str, str]]:
        if not self.baskets:
            yield place, "leads are between asset classes. Trade several markets, each with one.", stated
        elif not any(is_in_class(name, stated) for name in self.baskets):
            yield (
                place,
                f"no traded market is of the class '{stated}'. {suggest(stated, self.baskets)}",
                stated,
            )

    def _relation(self, leader: str, follower: str) -> Relation:
        """A relation stated for the very classes comes before one stated for their kinds."""
        relation = textbook_relation(leader, follower) if self.has_beliefs else "unknown"
        best = -1
        for stated_leader, followers in self._stated.items():
            for stated_follower, stated in followers.items():
                exact = (class_name(stated_leader) == leader) + (class_name(stated_follower) == follower)
                if (
                    is_in_class(leader, stated_leader)
                    and is_in_class(follower, stated_follower)
                    and exact > best
                ):
                    relation = stated
                    best = exact
        return relation

    def _by_size(self) -> list[str]:
        return sorted(self.baskets, key=lambda name: -self._sizes[name])
