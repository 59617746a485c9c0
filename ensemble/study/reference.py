"""The declarations in words, for `ensemble list` and the manual.

To bring the manual's lists of settings up to date: python -m ensemble.study.reference docs
"""

import ast
import datetime as dt
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ensemble.core.annotations import is_list
from ensemble.core.catalog import Catalog, Part
from ensemble.core.component import Component
from ensemble.core.spec import Spec, plain
from ensemble.core.window import WalkForward
from ensemble.hierarchy import Collaboration, MetaGoal, Supervisor
from ensemble.learners import Learner
from ensemble.study.loader import LabelTarget, MarketEntry, Sections
from ensemble.study.source import as_text
from ensemble.trading.costs import Costs
from ensemble.trading.execution import Execution, Session, Stop
from ensemble.trading.signals import Levels

KINDS: dict[str, type[Part]] = {
    "Components": Component,
    "Knowledge blocks": Learner,
    "Collaboration blocks": Collaboration,
    "Supervisors": Supervisor,
}
TABLES = (Sections, MarketEntry, WalkForward, LabelTarget, Execution, Costs, Stop, Session, MetaGoal, Levels)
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
PLAIN = ("text", "mapping", "true or false", "list (text)", "anything")
"""What a setting's meaning or default makes obvious."""
SHORT_MEANING = 4
"""Words. A meaning this short is quicker to read again than to look up."""


class Key(NamedTuple):
    """One setting in words: a line of the reference."""

    key: str
    takes: str
    default: str
    meaning: str


def description_of(model: type) -> str:
    """Its own docstring, without the examples. A base's would describe something else."""
    return inspect.cleandoc(model.__doc__ or "").partition("\n\n>>>")[0]


def summary_of(model: type) -> str:
    """The first line of its description."""
    return description_of(model).partition("\n")[0]


def meaning_of(model: type[BaseModel], name: str) -> str:
    """A field's help text: its `description`, or else the docstring under it in the class that declares it.

    Pydantic can read those docstrings itself, but only as each class is made, which slows every command.
    """
    owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
    return model.model_fields[name].description or _field_docstrings(owner).get(name, "")


@cache
def _field_docstrings(owner: type) -> dict[str, str]:
    docstrings = {}
    with suppress(OSError, TypeError, SyntaxError):  # a class that was made from a function has no source
        (declaration,) = ast.parse(dedent(inspect.getsource(owner))).body
        for pair in pairwise(ast.iter_child_nodes(declaration)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = inspect.cleandoc(text)
    return docstrings


def keys_of(model: type[Spec]) -> list[Key]:
    """Those that must be given first, and those that every part of its kind has last."""
    model.model_rebuild()
    common = next((kind.model_fields for kind in KINDS.values() if issubclass(model, kind)), {})
    fields, keys = model.model_fields, []
    for name in sorted(fields, key=lambda name: (name in common, not fields[name].is_required())):
        field, meaning = fields[name], " ".join(meaning_of(model, name).split())
        if not field.exclude:
            keys.append(Key(name, _takes(field.annotation, field.metadata), _default(field), meaning))
    return keys


def _takes(annotation: Any, constraints: Iterable[Any] = ()) -> str:
    """What a field takes, in words.

    >>> _takes(tuple[Literal["a", "b"], ...] | int | None)
    'list (`a` or `b`), or whole number'
    """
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
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return annotation.__name__.lower() if issubclass(annotation, Part) else "mapping"
    noun = WORDS.get(annotation) or str(getattr(annotation, "__name__", annotation))
    return " ".join([noun, *_bounds(constraints)])


def _bounds(constraints: Iterable[Any]) -> Iterator[str]:
    """The range in words. Of two bounds of one kind, the later holds."""
    limits: dict[str, Any] = {}
    for constraint in constraints:
        for item in constraint.metadata if isinstance(constraint, FieldInfo) else [constraint]:
            limits |= {name: getattr(item, name) for name in BOUNDS if hasattr(item, name)}
    for name, words in BOUNDS.items():
        if (limit := limits.get(name)) is not None:
            yield f"{words} {limit:,.10g}" if isinstance(limit, int | float) else f"{words} {limit}"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = None if field.default_factory else field.default
    if isinstance(default, Spec):
        return f"`{{type: {type(default).__name__}}}`" if isinstance(default, Part) else ""
    return "" if default is None else f"`{_typed(plain(default))}`"


def _typed(value: Any) -> str:
    """A plain value as a study file would write it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {_typed(item)}" for k, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_typed, value))}]"
    return '"*"' if value == "*" else as_text(value)


def _listed(keys: Iterable[Key], ranges: bool) -> str:
    """A line for each setting. Choices are always shown, and other ranges only if asked for."""
    lines = []
    for key in keys:
        has_choices = "`" in key.takes
        facts = [key.default]
        if has_choices or (ranges and key.takes not in PLAIN):
            facts.append(key.takes)
        brackets = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
        lines.append(f"- `{key.key}`{brackets}: {key.meaning}")
    return "\n".join(lines)


def _own_settings(name: str, keys: Iterable[Key], stated_by: dict[Key, str]) -> Iterator[str]:
    """A type's settings. A long one that an earlier type has too is a link to that type."""
    new: list[Key] = []
    shared: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        first = stated_by.setdefault(key, name)
        if first == name or len(key.meaning.split()) <= SHORT_MEANING:
            new.append(key)
        else:
            shared[first].append(f"`{key.key}`")
    lines = [_listed(new, ranges=False)] if new else []
    lines += [f"- {', '.join(names)}: as in [{first}](#{first.lower()})." for first, names in shared.items()]
    if lines:
        yield "\n".join(lines)


def _catalog() -> Iterator[str]:
    """The paragraphs of the manual's catalog: every installed type, without its examples, and its keys."""
    stated_by: dict[Key, str] = {}
    for heading, kind in KINDS.items():
        yield f"## {heading}"
        if common := keys_of(kind):
            yield from ("Each also takes:", _listed(common, ranges=False))
        for name, part in sorted(Catalog().of_kind(kind).items()):
            yield from (f"### {name}", description_of(part))
            yield from _own_settings(name, [key for key in keys_of(part) if key not in common], stated_by)


def refreshed(page: str) -> str:
    """The page, with what stands between `<!-- generated: NAME -->` and `<!-- end -->` written anew."""
    texts = {"catalog": "\n\n".join(_catalog())}
    for model in TABLES:
        shared = Costs.model_fields if model is not Costs and issubclass(model, Costs) else {}
        own = [key for key in keys_of(model) if key.key not in shared]
        texts[model.__name__] = _listed(own, ranges=True)
    pattern = r"(?s)(<!-- generated: (\w+) -->).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}\n\n{texts[found[2]]}\n\n{found[3]}", page)


if __name__ == "__main__":
    for path in (Path(sys.argv[1], name) for name in ("catalog.md", "study-file.md")):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
