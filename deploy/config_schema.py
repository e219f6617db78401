"""The config's JSON Schema, from the same annotations that the reader follows. `make schema` writes it."""

import json
from typing import Any, Literal, get_args, get_origin

from agent.config.decode import fields, unwrap
from agent.config.presets import AUTO, summaries
from agent.config.settings import Settings
from agent.model.spec import ONE_OR_MANY, Liveness, Resource, Spec

Json = dict[str, Any]


def schema() -> Json:
    definitions: Json = {}
    root = _object(Settings, definitions)
    preset, listed = {"enum": list(summaries())}, {"enum": [AUTO, *summaries()]}
    root["properties"]["presets"]["anyOf"] = [listed, {"type": "array", "items": listed}]
    resource = definitions[Resource.__name__]
    resource["properties"]["preset"] |= preset
    # A preset brings a name.
    resource["anyOf"] = [{"required": resource.pop("required")}, {"required": ["preset"]}]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "device-agent config"}
    return head | root | {"patternProperties": {"^(x-|[.$])": {}}, "$defs": definitions}


def _object(cls: type[Spec], definitions: Json) -> Json:
    return {
        "type": "object",
        "properties": {key: _field(field.type, definitions) for key, field in fields(cls).items()},
        "required": [key for key, field in fields(cls).items() if field.required],
        "additionalProperties": False,
    }


def _field(annotation: Any, definitions: Json) -> Json:
    kind, notes = unwrap(annotation)
    described = {"description": notes[0]} if notes and isinstance(notes[0], str) else {}
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple:
        item = _field(arguments[0], definitions)
        many = {"type": "array", "items": item}
        return described | ({"anyOf": [item, many]} if ONE_OR_MANY in notes else many)
    if origin is dict:
        return described | {"type": "object", "additionalProperties": _field(arguments[1], definitions)}
    if kind == Liveness:
        return described | {"enum": [True, False, "all"]}
    if origin is Literal:
        return described | {"enum": list(arguments)}
    if issubclass(kind, Spec):
        definitions[kind.__name__] = _object(kind, definitions)
        reference = {"$ref": f"#/$defs/{kind.__name__}"}
        return described | ({"anyOf": [{"type": "string"}, reference]} if kind.shorthand else reference)
    # An editor takes an unquoted 2838 for a number, where the agent reads it as text.
    scalars: dict[type, Json] = {
        str: {"type": ["string", "number"]},
        int: {"type": "integer", "minimum": 0},
        bool: {"type": "boolean"},
    }
    return described | scalars[kind]


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
