"""The declarations in words, for `ensemble list` and the manual.

To bring the manual's tables up to date: python -m ensemble.study.reference docs
"""

import datetime as dt
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from ensemble.core.annotations import is_list
from ensemble.core.catalog import Catalog, Part
from ensemble.core.component import Component
from ensemble.core.spec import Spec, plain
from ensemble.core.window import WalkForward
from ensemble.hierarchy import Collaboration, MetaGoal, Supervisor
from ensemble.learners import Learner
from ensemble.study.sections import MarketEntry, Sections, Target
from ensemble.trading.costs import Costs
from ensemble.trading.execution import Execution, Session, Stop
from ensemble.trading.signals import Levels

KINDS: dict[str, type[Part]] = {
    "Components": Component,
    "Knowledge blocks": Learner,
    "Collaboration blocks": Collaboration,
    "Supervisors": Supervisor,
}
TABLES = (Sections, MarketEntry, WalkForward, Target, Execution, Costs, Stop, Session, MetaGoal, Levels)
WORDS = {
    int: "whole number",
    float: "number",
    str: "text",
    bool: "true or false",
    Path: "file",
    dt.date: "date",
    Any: "anything",
}
BOUNDS = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}


class Key(NamedTuple):
    """One setting in words: a row of a reference table."""

    key: str
    takes: str
    default: str
    meaning: str


def summary_of(model: type) -> str:
    """Its own docstring's first line. A base's would describe something else."""
    return inspect.cleandoc(model.__doc__ or "").partition("\n")[0]


def keys_of(model: type[Spec]) -> list[Key]:
    """Those that must be given first, and those that every part of its kind has last."""
    model.model_rebuild()
    common = [name for kind in KINDS.values() if issubclass(model, kind) for name in kind.model_fields]
    fields = sorted(
        model.model_fields.items(), key=lambda item: (item[0] in common, not item[1].is_required())
    )
    return [
        Key(
            name,
            _takes(field.annotation, field.metadata),
            _default(field),
            " ".join((field.description or "").split()),
        )
        for name, field in fields
        if not field.exclude
    ]


def _takes(annotation: Any, constraints: Iterable[Any] = ()) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _takes(arguments[0], [*constraints, *arguments[1:]])
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    if is_list(annotation):
        return f"list ({_takes(arguments[0])})" if arguments else "list"
    if isinstance(origin or annotation, type) and issubclass(origin or annotation, Mapping):
        return "mapping"
    if arguments:
        return ", or ".join(_takes(member, constraints) for member in arguments if member is not NoneType)
    return " ".join([WORDS.get(annotation) or _noun(annotation), *_bounds(constraints)])


def _noun(annotation: Any) -> str:
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return annotation.__name__.lower() if issubclass(annotation, Part) else "mapping"
    return str(getattr(annotation, "__name__", annotation))


def _bounds(constraints: Iterable[Any]) -> list[str]:
    flat = [item for c in constraints for item in (c.metadata if isinstance(c, FieldInfo) else [c])]
    limits = {name: getattr(item, name) for name in BOUNDS for item in flat if hasattr(item, name)}
    return [
        f"{BOUNDS[name]} {limit:{',.10g' if isinstance(limit, int | float) else ''}}"
        for name, limit in limits.items()
    ]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = None if field.default_factory else field.default
    if isinstance(default, Spec):
        return f"`{{type: {type(default).__name__}}}`" if isinstance(default, Part) else ""
    return "" if default is None else f"`{_typed(plain(default))}`"


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {_typed(item)}" for k, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_typed, value))}]"
    return '"*"' if value == "*" else str(value).lower() if isinstance(value, bool) else str(value)


def _table(keys: Iterable[Key]) -> str:
    rows = [Key._fields, ["---"] * len(Key._fields), *((f"`{key.key}`", *key[1:]) for key in keys)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def _catalog() -> Iterator[str]:
    for heading, kind in KINDS.items():
        yield f"## {heading}"
        if common := keys_of(kind):
            yield from ("Each also takes:", _table(common))
        for name, part in sorted(Catalog().of_kind(kind).items()):
            description = inspect.cleandoc(part.__doc__ or "").partition("\n\n>>>")[0]
            yield from (f"### {name}", description)
            if own := [key for key in keys_of(part) if key not in common]:
                yield _table(own)


def refreshed(page: str) -> str:
    """The page, with what stands between `<!-- generated: NAME -->` and `<!-- end -->` written anew."""
    texts = {"catalog": "\n\n".join(_catalog())}
    for model in TABLES:
        shared = Costs.model_fields if model is not Costs and issubclass(model, Costs) else {}
        texts[model.__name__] = _table(key for key in keys_of(model) if key.key not in shared)
    pattern = r"(?s)(<!-- generated: (\w+) -->).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}\n\n{texts[found[2]]}\n\n{found[3]}", page)


if __name__ == "__main__":
    for path in (Path(sys.argv[1], name) for name in ("catalog.md", "study-file.md")):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
