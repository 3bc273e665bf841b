"""How a record declares its fields, and the OpenAPI schemas made from the declarations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Union

from infraledger.records.field_types import ScalarType
from infraledger.records.json_documents import Json, JsonObject


class Record:
    """The base of every record. Subclasses are frozen dataclasses whose last field is `unknown`."""

    if TYPE_CHECKING:

        @property
        def unknown(self) -> Mapping[str, Json]: ...

    def cleaned(self) -> Record:
        """Removes secrets that can be found only by looking at several fields. Never called on a stored record."""
        return self

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        """(field, message) for each error that remains when every field is valid by itself."""
        return iter(())

    def warnings(self) -> Iterator[tuple[str, str]]:
        """(field, message) for each likely mistake that does not stop the record from being stored."""
        return iter(())


R = TypeVar("R", bound=Record)


class ListOf(NamedTuple):
    item: FieldType
    limit: int | None = None
    normalize: Callable[[tuple[Any, ...]], tuple[Any, ...]] | None = None
    # An item in which this field is blank is left out, with a warning: it comes from a template's unset variable.
    named_by: str | None = None


class MapOf(NamedTuple):
    item: FieldType


FieldType = Union[ScalarType[Any], ListOf, MapOf, type[Record]]


@dataclass(frozen=True)
class RecordField:
    attribute: str
    type: FieldType
    description: str
    required: bool
    default: object


def required(shape: FieldType, about: str = "") -> Any:
    return dataclasses.field(metadata={"shape": shape, "about": about})


def optional(shape: FieldType, about: str = "", *, default: object = None) -> Any:
    """An absent list is None unless `default=()`: for most of them, absent and empty mean different things."""
    return dataclasses.field(default=default, metadata={"shape": shape, "about": about})


def unknown_fields() -> Any:
    """Declares the field that keeps undeclared JSON fields, which are stored as they came."""
    return dataclasses.field(default_factory=dict, hash=False, repr=False)


_FIELD_CACHE: dict[type[Record], Mapping[str, RecordField]] = {}


def fields_of(kind: type[Record]) -> Mapping[str, RecordField]:
    """By their names in JSON, where `import_` is `import`."""
    if kind not in _FIELD_CACHE:
        declared = [field for field in dataclasses.fields(kind) if field.metadata]  # type: ignore[arg-type]
        _FIELD_CACHE[kind] = {field.name.rstrip("_"): _record_field(field) for field in declared}
    return _FIELD_CACHE[kind]


def replaced(record: R, **changes: Any) -> R:
    """Like `dataclasses.replace`, which takes ten times as long on a record with many fields."""
    copy, declared = object.__new__(type(record)), record.__dataclass_fields__  # type: ignore[attr-defined]
    values = vars(copy)
    values.update(vars(record), **changes)
    for cached in values.keys() - declared.keys():
        if cached in changes:
            raise TypeError(f"{type(record).__name__} has no field {cached}.")
        del values[cached]
    return copy


def _record_field(field: dataclasses.Field[Any]) -> RecordField:
    is_required = field.default is dataclasses.MISSING
    return RecordField(field.name, field.metadata["shape"], field.metadata["about"], is_required, field.default)


def schema_reference(kind: type[Record]) -> JsonObject:
    return {"$ref": f"#/components/schemas/{kind.__name__}"}


def schema_components(*kinds: type[Record]) -> dict[str, JsonObject]:
    """The schemas of these records and of every record inside them, by name."""
    found: dict[str, JsonObject] = {}
    for kind in kinds:
        fields = fields_of(kind)
        found[kind.__name__] = {
            "type": "object",
            "description": kind.__doc__,
            "properties": {name: _property_schema(field) for name, field in fields.items()},
            "required": [name for name, field in fields.items() if field.required],
        }
        shapes = [field.type.item if isinstance(field.type, ListOf) else field.type for field in fields.values()]
        found.update(schema_components(*(shape for shape in shapes if isinstance(shape, type))))
    return found


def schema_without(kind: type[Record], *implied: str) -> JsonObject:
    """For a route that supplies some required fields itself."""
    required = [name for name, field in fields_of(kind).items() if field.required and name not in implied]
    return {**schema_components(kind)[kind.__name__], "required": required}


def _property_schema(field: RecordField) -> JsonObject:
    schema = _type_schema(field.type)
    if field.description:
        schema["description"] = field.description
    if isinstance(field.default, (Enum, int)):
        schema["default"] = field.default.value if isinstance(field.default, Enum) else field.default
    return schema


def _type_schema(shape: FieldType) -> JsonObject:
    if isinstance(shape, ScalarType):
        return dict(shape.schema)
    if isinstance(shape, ListOf):
        return {
            "type": "array",
            "items": _type_schema(shape.item),
            **({"maxItems": shape.limit} if shape.limit else {}),
        }
    if isinstance(shape, MapOf):
        return {"type": "object", "additionalProperties": _type_schema(shape.item)}
    return schema_reference(shape)
