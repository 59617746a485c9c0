"""Study files: YAML in, plain data and line numbers out, and back.

The text goes to the parser as it was saved. Its nodes are then turned into data here, and not by the parser's
own constructor, so that a key stays text, a number keeps its spelling, and aliases count toward the limits.
"""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tokens import ScalarToken

from ensemble.core.config_errors import ConfigError, Place
from ensemble.core.errors import EnsembleError

MOST_BYTES = 1_000_000
MOST_LEVELS = 40
MOST_VALUES = 100_000
MOST_CHARACTERS = 2000
"""In one key or value."""
TOO_DEEP = f"it nests deeper than the limit of {MOST_LEVELS} levels."
TOO_MANY = f"it is past the limit of {MOST_VALUES:,} keys and values, counting each use of an alias."
BACKSLASH = "In double quotes a backslash starts an escape: write Windows paths in single quotes, or with /."
HINTS = {
    "escape": BACKSLASH,
    "'\\t'": "Indent with spaces, not tabs.",
    "alias": 'Define it above with &, or put a pattern that starts with * in quotes: "*".',
    "alphabetic": 'Put a pattern that starts with * in quotes: "*".',
    "'`'": "Remove the ``` lines around the study.",
    "cannot start": 'Put the value in quotes, as in "%d/%m/%Y".',
    "another document": "A file holds one study: remove this ---.",
}
"""The usual remedy, by a phrase in the parser's complaint."""
SEPARATOR = re.compile(r"(?<!\\)\\(?![\\/]|u[0-9a-fA-F]{4})")
"""A lone backslash that starts none of the escapes with which JSON writes a path."""
EXTENSION = re.compile(r"\.[A-Za-z]\w{0,7}$")
USUAL_HINT = "Check the indentation, brackets and quotes on this line and the one before."


@dataclass(frozen=True)
class Spelled:
    """A number or truth value whose spelling Python would lose, such as 0700, 1.10 or TRUE.

    Only the field that it is given to can tell whether 6E1 is a ticker or sixty, so both are kept until then.
    """

    text: str
    value: int | float | bool

    def __repr__(self) -> str:
        return self.text


def is_name(given: Any) -> bool:
    """Whether it can be the name of a market or a part. Tickers such as 7203 and TRUE can."""
    return isinstance(given, str | Spelled | int | float)


def as_text(given: Any) -> str:
    """A name, as it was typed."""
    return str(given).lower() if isinstance(given, bool) else str(given)


class _Refused(MarkedYAMLError):
    """Valid YAML that a study has no use for, or that is past a limit."""

    def __init__(self, at: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=at.start_mark)


@dataclass
class StudySource:
    """A study file's content, and the line and column of each key and item.

    It is YAML 1.2, which JSON is too, with anchors and `<<` merges. `content` holds only dictionaries, lists,
    text, numbers, truth values, None and `Spelled`: no tag can make an object or run code.
    """

    path: Path
    content: Any = None
    marks: dict[Place, tuple[int, int]] = field(default_factory=dict)
    repeats: list[ConfigError] = field(default_factory=list)
    """Keys that are given twice. The rest can be read, so they are reported with its errors."""
    _values: int = 0

    @property
    def name(self) -> str:
        """The file's, and none for the usual `study.yaml`. It goes into reports, so it names no folder."""
        return "" if self.path.stem == "study" else self.path.stem

    @classmethod
    def read(cls, path: Path) -> Self:
        """Parse the file. A syntax error or a limit is raised at once, with its line."""
        source, yaml = cls(path), YAML(typ="safe", pure=True)
        yaml.Scanner, yaml.Composer, yaml.max_depth = _PathScanner, _CountingComposer, MOST_LEVELS
        yaml.composer.warn_double_anchors = False
        content = _bytes_of(path)
        try:
            root = yaml.compose(content)
            if not isinstance(root, MappingNode):
                raise EnsembleError(f"{path}:1: a study is a YAML mapping with 'markets' and 'trade'.")
            source.content = source._plain(root, (), yaml)
        except (YAMLError, AssertionError, ValueError, OverflowError) as error:
            raise EnsembleError(_syntax_message(path, content, error)) from error
        return source

    def mark_of(self, error: ConfigError) -> tuple[int, int]:
        """The line and column of the error, or else of the nearest key around it."""
        place = error.place if error.key is None else (*error.place, error.key)
        around = (place[:n] for n in range(len(place), 0, -1))
        return next((self.marks[outer] for outer in around if outer in self.marks), (1, 0))

    def _plain(self, node: Node, place: Place, yaml: YAML) -> Any:
        """The node as dictionaries, lists and scalars, noting the marks of all that is in it."""
        self._count(node, len(place))
        if isinstance(node, ScalarNode):
            return _scalar(node, yaml)
        if isinstance(node, SequenceNode):
            self.marks |= {(*place, number): _mark(item) for number, item in enumerate(node.value)}
            return [self._plain(item, (*place, number), yaml) for number, item in enumerate(node.value)]
        entries = self._entries(node, place, len(place))
        self.marks |= {(*place, name): _mark(key) for name, (key, _) in entries.items()}
        return {name: self._plain(value, (*place, name), yaml) for name, (_, value) in entries.items()}

    def _entries(self, node: Node, place: Place, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's own entries and those that `<<` merges in. Keys are always text, as 0700 must be."""
        if not isinstance(node, MappingNode):
            raise _Refused(node, "'<<' merges only mappings.")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                raise _Refused(key, "a key must be a plain name.")
            if _kind(key) == "merge":
                for shared in value.value if isinstance(value, SequenceNode) else [value]:
                    self._count(shared, depth)
                    for name, entry in self._entries(shared, place, depth + 1).items():
                        merged.setdefault(name, entry)
                continue
            if (name := _text(key)) in own:
                problem = f"'{name}' is given twice, first on line {_mark(own[name][0])[0]}. Keep one."
                self.repeats.append(ConfigError(place, problem, name))
            own[name] = key, value
        return merged | own

    def _count(self, node: Node, depth: int) -> None:
        """A few lines of aliases can stand for billions of values, so every use of one is counted."""
        self._values += 1
        if self._values > MOST_VALUES or depth > MOST_LEVELS:
            raise _Refused(node, TOO_DEEP if depth > MOST_LEVELS else TOO_MANY)


class _PathScanner(Scanner):
    r"""Windows copies a path in double quotes, where YAML would read the \t of data\tbond.csv as a tab."""

    def scan_flow_scalar(self, style: Any) -> Any:
        text = ""
        while style == '"' and len(text) < MOST_CHARACTERS:
            if (character := self.reader.peek(1 + len(text))) in '"\r\n\0':
                break
            text += character
        if not (SEPARATOR.search(text) and EXTENSION.search(text) and character == '"'):
            return super().scan_flow_scalar(style)
        start = self.reader.get_mark()
        self.reader.forward(len(text) + 2)
        return ScalarToken(text, False, start, self.reader.get_mark(), style)


class _CountingComposer(Composer):
    """Gives up at the limit, and not only after parsing the rest of the file."""

    nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nodes += 1
        if self.nodes > MOST_VALUES:
            raise _Refused(self.parser.peek_event(), TOO_MANY)
        return super().compose_node(parent, index)


def _scalar(node: ScalarNode, yaml: YAML) -> Any:
    """Text, or a number, truth value or null. Dates stay text, for their fields to read."""
    text, kind = _text(node), _kind(node)
    if kind in ("str", "timestamp", "value", "merge"):
        return text
    if kind not in ("int", "float", "bool", "null"):
        raise _Refused(node, f"a study has no use for the tag {node.tag}. Remove it, or add quotes.")
    try:
        value = yaml.constructor.construct_object(node, deep=True)
    except (ValueError, LookupError, YAMLError):  # such as 0x_, which only looks like a number
        return text
    return value if value is None or str(value).lower() == text else Spelled(text, value)


def _text(node: ScalarNode) -> str:
    if len(node.value) > MOST_CHARACTERS:
        raise _Refused(node, f"this text is past the limit of {MOST_CHARACTERS:,} characters.")
    # JSON writes rare characters as pairs of surrogates, which YAML leaves apart.
    return str(node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _mark(node: Node) -> tuple[int, int]:
    return node.start_mark.line + 1, node.start_mark.column


def _kind(node: Node) -> str:
    return str(node.tag).removeprefix("tag:yaml.org,2002:")


def _bytes_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        remedy = "Name a study file; `ensemble init FOLDER` writes one."
        raise EnsembleError(f"{path}: cannot be read ({error.strerror}). {remedy}") from error
    if len(content) > MOST_BYTES:
        raise EnsembleError(f"{path}: it is past the limit of {MOST_BYTES:,} bytes for a study file.")
    return content


def _syntax_message(path: Path, content: bytes, error: Exception) -> str:
    """The parser's complaint on the line where the slip is likeliest to be, with the usual remedy for it."""
    mark, problem = getattr(error, "problem_mark", None), str(getattr(error, "problem", ""))
    if mark is None:
        return f"{path}: it is not text that YAML allows ({str(error).splitlines()[0]}). Save it as UTF-8."
    if isinstance(error, _Refused | MaxDepthExceededError):
        return f"{path}:{mark.line + 1}: {problem if isinstance(error, _Refused) else TOO_DEEP}"
    hint = next((hint for words, hint in HINTS.items() if words in problem), USUAL_HINT)
    # An unclosed bracket or quote, or a lost colon, is noticed only further on.
    start, context = getattr(error, "context_mark", None), str(getattr(error, "context", ""))
    line = start.line if start and hint == USUAL_HINT and "block" not in context else mark.line
    if "\N{NO-BREAK SPACE}".encode() in b"".join(content.splitlines()[max(line - 1, 0) : line + 1]):
        hint = "This line or the one before has a no-break space, as pasted text often does. Retype it."
    return f"{path}:{line + 1}: not valid YAML: {problem}. {hint}"


class _Representer(SafeRepresenter):
    """Gives the keys of the top two levels a line each, writes no aliases, and quotes any unusual text."""

    def represent(self, data: Any) -> None:
        root = self.represent_data(data)
        for node in (root, *(section for _, section in root.value)):
            if isinstance(node, MappingNode):
                node.flow_style = False
        self.serializer.serialize(root)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str) and not re.fullmatch(r"[\w /.-]*", data):
            # Left to itself, ruamel leaves some of these bare between braces, and cannot read them back.
            return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if data.isprintable() else '"')
        return super().represent_data(data)


def to_yaml(sections: dict[str, Any]) -> str:
    """The study as text, with one line for each market and part, as people write them.

    >>> print(to_yaml({"markets": {"0700": {"path": "a.csv"}}, "trade": ["0700"]}), end="")
    markets:
      '0700': {path: a.csv}
    trade: ['0700']
    """
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.Representer, yaml.default_flow_style = MOST_BYTES, _Representer, True
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(sections, text)
    return text.getvalue()
