"""The JSON Schema of a study file, from which editors complete keys and flag misspelt ones.

Pydantic gives each spec's own schema. What a study file allows beyond that is added here: a part chosen by
its `type`, a list of variants in place of a value, a name in place of an input, and switches.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaWarningKind, models_json_schema
from pydantic_core import core_schema

from ensemble.core.catalog import Catalog, Part
from ensemble.core.component import Component
from ensemble.core.spec import Spec, plain
from ensemble.hierarchy import Collaboration, Supervisor
from ensemble.learners import Learner
from ensemble.study.config import SWITCH
from ensemble.study.loader import SUPERVISORS, MarketEntry, Sections, UniverseEntry
from ensemble.study.reference import description_of, meaning_of
from ensemble.study.variants import takes_inputs

Schema = dict[str, Any]
KINDS: dict[str, type[Part]] = {"components": Component, "knowledge": Learner, "collaboration": Collaboration}
NAME: Schema = {"type": ["string", "number", "boolean"]}
"""To an editor, tickers such as 0700 and TRUE are not text."""
EMPTY: Schema = {"type": "null"}


class _AsTyped(GenerateJsonSchema):
    """Pydantic's schema, with the liberties that a study file may take."""

    ignored_warning_kinds: set[JsonSchemaWarningKind] = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        described: Schema = super().model_schema(schema) | {"description": description_of(schema["cls"])}
        for name in described.get("properties", {}).keys() & schema["cls"].model_fields:
            if meaning := meaning_of(schema["cls"], name):
                described["properties"][name]["description"] = meaning
        return described

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        return super().str_schema(schema) | NAME

    def tuple_schema(self, schema: core_schema.TupleSchema) -> Schema:
        return _or_one(super().tuple_schema(schema))

    def list_schema(self, schema: core_schema.ListSchema) -> Schema:
        return _or_one(super().list_schema(schema))

    def encode_default(self, default: Any) -> Any:
        return super().encode_default(plain(default))

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def study_schema(catalog: Catalog) -> Schema:
    """A study that has `plugins` may also name types that this catalog does not know."""
    bases: list[type[Part]] = [*KINDS.values(), Supervisor]
    parts: dict[str, type[Part]] = {}
    for base in bases:
        parts |= catalog.of_kind(base)
    models: list[type[Spec]] = [Sections, MarketEntry, UniverseEntry, *bases, *parts.values()]
    references, whole = models_json_schema([(m, "validation") for m in models], schema_generator=_AsTyped)
    link = {model: reference for (model, _), reference in references.items()}
    definitions = whole["$defs"]
    key = {model: reference["$ref"].rpartition("/")[2] for model, reference in link.items()}

    for name, part in parts.items():
        definition = definitions[key[part]]
        if issubclass(part, Component):
            _allow_variants(definition["properties"], part, link[Component])
        definition["properties"]["type"] = {"const": name, "description": definition["description"]}
    for base in bases:
        definitions[key[base]] = _by_type({name: link[p] for name, p in catalog.of_kind(base).items()})
    for entry in (MarketEntry, UniverseEntry):
        del definitions[key[entry]]["properties"]["frame"]

    study = _study(definitions.pop(key[Sections]), link, catalog)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **study, "$defs": definitions}


def _study(declared: Schema, link: dict[Any, Schema], catalog: Catalog) -> Schema:
    """The top level. It needs `markets` or a `universe`, and only plug-ins allow an unknown type."""
    shapes = {section: _named(link[kind]) for section, kind in KINDS.items()}
    shapes["components"] = _named(_either(link[Component], _list_of(link[Component])))
    shapes["extra_components"] = shapes["components"]
    shapes["universe"] = _either(NAME, link[UniverseEntry])
    shapes["supervisors"] = _supervisors(link)
    sections = {
        section: _described(_either(shapes.get(section, own), EMPTY), own)
        for section, own in declared["properties"].items()
    }
    markets = {"type": ["object", "string", "null"], "additionalProperties": _either(NAME, link[MarketEntry])}
    sections["markets"] = _described(markets, sections["markets"])
    has_markets = {
        "required": ["markets"],
        "properties": {"markets": _either(_named({}), {"type": "string"})},
    }
    known = {section: {"additionalProperties": _type_among(catalog, kind)} for section, kind in KINDS.items()}
    known["extra_components"] = known["components"]
    return declared | {
        "title": "Study",
        "properties": sections,
        "anyOf": [has_markets, {"required": ["universe"]}],
        "patternProperties": {r"^(x-|\$schema)": {}},
        "if": {"required": ["plugins"]},
        "else": {"properties": known},
    }


def _allow_variants(properties: Schema, part: type[Component], component: Schema) -> None:
    """Let each key of a component take a list of its values, and an input be a name."""
    for key, declared in properties.items():
        one = _either(NAME, component, declared) if takes_inputs(part, key) else declared
        properties[key] = _described(_either(one, _list_of(one)), declared)


def _by_type(choices: dict[str, Schema]) -> Schema:
    """`if` and `then`, unlike `oneOf`, let an editor say what is wrong with the type that was meant."""
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": _either({"enum": list(choices)}, {"type": "string"})},
        "allOf": [
            {"if": {"required": ["type"], "properties": {"type": {"const": name}}}, "then": choice}
            for name, choice in choices.items()
        ],
    }


def _supervisors(link: dict[Any, Schema]) -> Schema:
    """A switch, or for each level a switch or the settings of its supervisor."""
    switch = {"enum": [True, False, *SWITCH]}
    levels = {}
    for level, kind in SUPERVISORS.items():
        settings = {"if": {"required": ["type"]}, "then": link[Supervisor], "else": link[kind]}
        levels[level] = _either(switch, EMPTY, settings)
    return _either(switch, {"type": "object", "properties": levels, "additionalProperties": False})


def _type_among(catalog: Catalog, kind: type[Part]) -> Schema:
    return {"properties": {"type": {"enum": list(catalog.of_kind(kind))}}}


def _named(entry: Schema) -> Schema:
    return {"type": "object", "minProperties": 1, "additionalProperties": entry}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "items": item}


def _or_one(array: Schema) -> Schema:
    """A lone value will do for a list."""
    return _either(array, array["items"]) if "items" in array and array.get("minItems", 0) < 2 else array


def _either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _described(schema: Schema, declared: Schema) -> Schema:
    """With the help text and the default of the field that it stands for, which editors show."""
    return schema | {key: declared[key] for key in ("description", "default") if key in declared}
