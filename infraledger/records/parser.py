"""Converts JSON to records and back, following the records' field declarations.

`parse` reads what a sender wrote and `load` reads what the ledger stored. Both use the same readers. A reader is a
closure that is built once for each field type, because a rebuild or an export loads millions of records.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NoReturn, TypeVar

from infraledger.records import limits
from infraledger.records.credentials import without_credentials
from infraledger.records.errors import (
    FieldError,
    InvalidValueError,
    LimitExceededError,
    RecordError,
    did_you_mean,
    json_pointer,
    quoted,
)
from infraledger.records.field_types import ScalarType, scalar_text
from infraledger.records.fields import FieldType, ListOf, MapOf, Record, fields_of
from infraledger.records.json_documents import Json, JsonObject, long_lists_in

R = TypeVar("R", bound=Record)

# A record of 50,000 changes can repeat one mistake 50,000 times.
_MAX_MESSAGES = 100
_CHECKS = ("validation_errors", "warnings", "cleaned")

# A value's location as (parent's location, name or position), with () for the root. Cheaper to extend than a flat path.
_Location = tuple[Any, ...]
# Returns None for a blank value, and for an invalid one, which it reports.
_Reader = Callable[[Json, _Location, "_Messages"], Any]

_Writer = Callable[[Any], Json]

_RECORD_READERS: dict[tuple[type[Record], bool], _Reader] = {}


@dataclass(frozen=True)
class Parsed(Generic[R]):
    record: R
    warnings: tuple[str, ...]


def parse(kind: type[R], value: Json) -> Parsed[R]:
    """Reads what a sender wrote, removes credentials and validates it. Raises RecordError with every error found."""
    messages = _Messages()
    if not isinstance(value, dict):
        raise RecordError.for_document(_expected_object(value))
    record = _record_reader(kind, stored=False)(value, (), messages)
    if messages.errors:
        raise RecordError(messages.errors)
    return Parsed(record, tuple(messages.warnings))


def check_list_limits(kind: type[Record], text: str) -> None:
    """Raises RecordError for a list past its limit, without building its items. Call it before decoding a request."""
    outline = long_lists_in(text)
    if isinstance(outline, dict):
        messages = _Messages()
        _record_reader(kind, stored=False)(outline, (), messages)
        if errors := [error for error in messages.errors if error.past_limit]:
            raise RecordError(errors)


def load(kind: type[R], value: Json) -> R:
    """Reads a stored record.

    It is not cleaned or validated again, so that a later version's stricter rules cannot change what it says.
    An optional field that was unknown when it was stored, and is now declared with another type, stays unknown.
    """
    if not isinstance(value, dict):
        raise RecordError.for_document(_expected_object(value))
    record: R = _record_reader(kind, stored=True)(value, (), _FAIL_FAST)
    return record


def dump(record: Record) -> JsonObject:
    document = dict(record.unknown)
    kind: type = type(record)  # mypy takes `type[Record]` to be unhashable
    for name, attribute, write, is_omitted_if_empty in _writers_of(kind):
        value = getattr(record, attribute)
        if value is not None and not (is_omitted_if_empty and value == ()):
            document[name] = write(value) if write else value
    return document


def cleaned_document(value: Any) -> Any:
    """Any JSON value, with credentials removed from every key and string."""
    if isinstance(value, dict):
        return {without_credentials(name): cleaned_document(item) for name, item in value.items()}
    if isinstance(value, list):
        return [cleaned_document(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value


@cache
def _writers_of(kind: type[Record]) -> list[tuple[str, str, _Writer | None, bool]]:
    return [
        (name, field.attribute, _writer(field.type), field.default == ()) for name, field in fields_of(kind).items()
    ]


def _writer(field_type: FieldType) -> _Writer | None:
    """None for a value that is JSON already."""
    if isinstance(field_type, ScalarType):
        return field_type.write
    if not isinstance(field_type, (ListOf, MapOf)):
        return dump
    write = _writer(field_type.item)
    if isinstance(field_type, ListOf):
        return (lambda items: list(map(write, items))) if write else list
    return (lambda items: {name: write(item) for name, item in items.items()}) if write else dict


class _Messages:
    """Collects the errors and warnings of one `parse`."""

    def __init__(self) -> None:
        self.errors: list[FieldError] = []
        self.warnings: list[str] = []

    def error(self, location: _Location, detail: str, *, past_limit: bool = False) -> Any:
        """Returns None, as a reader does for an invalid value."""
        if len(self.errors) < _MAX_MESSAGES:
            self.errors.append(FieldError(_pointer(location), detail, past_limit))

    def warn(self, location: _Location, detail: str) -> None:
        if len(self.warnings) < _MAX_MESSAGES:
            self.warnings.append(f"{_pointer(location)}: {detail}")

    def warn_of_unknown_field(self, location: _Location, name: str, kind: type[Record]) -> None:
        if len(self.warnings) < _MAX_MESSAGES:  # finding a suggestion is slow
            suggestion = did_you_mean(name, fields_of(kind), cutoff=0.4)
            self.warn((location, name), f"The field {quoted(name)} is unknown, and was kept.{suggestion}")


class _FailFast(_Messages):
    """For `load`: raises at the first error, and the nearest optional field catches it."""

    def error(self, location: _Location, detail: str, *, past_limit: bool = False) -> NoReturn:
        raise RecordError([FieldError(_pointer(location), detail, past_limit)])

    def warn_of_unknown_field(self, location: _Location, name: str, kind: type[Record]) -> None:
        """Its sender was warned when it arrived."""


_FAIL_FAST = _FailFast()


def _reader(field_type: FieldType, stored: bool) -> _Reader:
    if isinstance(field_type, ScalarType):
        return _scalar_reader(field_type, stored)
    if isinstance(field_type, ListOf):
        read = _list_reader(field_type, stored)
    elif isinstance(field_type, MapOf):
        read = _map_reader(field_type, stored)
    else:
        read = _record_reader(field_type, stored=stored)
    if stored:
        return read
    return lambda value, location, messages: None if _is_unset(value) else read(value, location, messages)


def _scalar_reader(scalar: ScalarType[Any], stored: bool) -> _Reader:
    convert, is_plain_text = scalar.read, scalar.read is str
    is_verbatim, removes_credentials = stored and scalar.cleans, not stored and not scalar.cleans

    def read(value: Json, location: _Location, messages: _Messages) -> Any:
        try:
            if not isinstance(value, str):
                return None if value is None or (not stored and _is_unset(value)) else convert(scalar_text(value))
            if not (text := value.strip()):
                return None
            if removes_credentials:
                text = without_credentials(text)
            return value if is_verbatim else text if is_plain_text else convert(text)
        except InvalidValueError as error:
            return messages.error(location, str(error), past_limit=isinstance(error, LimitExceededError))

    return read


def _list_reader(list_type: ListOf, stored: bool) -> _Reader:
    read_item, limit = _reader(list_type.item, stored), list_type.limit or (None if stored else limits.ITEMS)
    normalize = None if stored else list_type.normalize
    if list_type.named_by and not stored:
        read_item = _skipping_unnamed(read_item, list_type.named_by)

    def read(values: Json, location: _Location, messages: _Messages) -> Any:
        if not isinstance(values, list):
            if _is_blank(values):
                return None
            values = [values]
        if limit and len(values) > limit:
            detail = f"This lists {len(values):,} items, and the limit is {limit:,}."
            return messages.error(location, detail, past_limit=True)
        items = []
        for position, value in enumerate(values):
            if (item := read_item(value, (location, position), messages)) is not None:
                items.append(item)
        return normalize(tuple(items)) if normalize else tuple(items)

    return read


def _skipping_unnamed(read_item: _Reader, name: str) -> _Reader:
    def read(item: Json, location: _Location, messages: _Messages) -> Any:
        if isinstance(item, dict) and name in item and _is_unset(item[name]) and not _is_unset(item):
            messages.warn(location, f"This was left out, because its {quoted(name)} is blank.")
            return None
        return read_item(item, location, messages)

    return read


def _map_reader(map_type: MapOf, stored: bool) -> _Reader:
    read_item = _reader(map_type.item, stored)

    def read(values: Json, location: _Location, messages: _Messages) -> Any:
        if not isinstance(values, dict):
            return None if _is_blank(values) else messages.error(location, _expected_object(values))
        items = {}
        for key, value in values.items():
            name = key if stored else without_credentials(key)
            if (item := read_item(value, (location, name), messages)) is not None:
                items[name] = item
        return items

    return read


def _record_reader(kind: type[Record], *, stored: bool) -> _Reader:
    if (reader := _RECORD_READERS.get((kind, stored))) is None:
        reader = _RECORD_READERS[kind, stored] = _build_record_reader(kind, stored)
    return reader


def _build_record_reader(kind: type[Record], stored: bool) -> _Reader:
    fields = fields_of(kind)
    readers = {name: (field.attribute, _reader(field.type, stored)) for name, field in fields.items()}
    required = {field.attribute for field in fields.values() if field.required}
    is_absent = _is_blank if stored else _is_unset
    has_checks = any(getattr(kind, name) is not getattr(Record, name) for name in _CHECKS)

    def read(values: Json, location: _Location, messages: _Messages) -> Any:
        if not isinstance(values, dict):
            return None if _is_blank(values) else messages.error(location, _expected_object(values))
        known: dict[str, Any] = {}
        unknown, is_valid = {}, True
        for name, value in values.items():
            if name not in readers:
                unknown[name] = value
                messages.warn_of_unknown_field(location, name, kind)
                continue
            attribute, read_field = readers[name]
            try:
                result = read_field(value, (location, name), messages)
            except RecordError:  # only `load` raises here
                if attribute in required:
                    raise
                unknown[name] = value
                continue
            if result is not None:
                known[attribute] = result
            elif not is_absent(value):
                is_valid = False
        if not (is_valid and known.keys() >= required):
            return _report_missing_fields(kind, values, is_absent, location, messages)
        # A frozen dataclass's constructor takes longer than all of the above. The class itself holds the defaults.
        record = object.__new__(kind)
        known["unknown"] = unknown if stored or not unknown else cleaned_document(unknown)
        vars(record).update(known)
        return record if stored or not has_checks else _validate_and_clean(record, location, messages)

    return read


def _report_missing_fields(
    kind: type[Record], values: JsonObject, is_absent: Callable[[Json], bool], location: _Location, messages: _Messages
) -> Any:
    for name, field in fields_of(kind).items():
        if field.required and is_absent(values.get(name)):
            messages.error((location, name), f"{quoted(name)} is required.")


def _validate_and_clean(record: Record, location: _Location, messages: _Messages) -> Record:
    for name, detail in record.validation_errors():
        messages.error((location, name), detail)
    for name, detail in record.warnings():
        messages.warn((location, name), detail)
    return record.cleaned()


def _is_blank(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _is_unset(value: Json) -> bool:
    """Blank, or an object or list of only blanks: what a sender's template gives when its variables are unset."""
    if isinstance(value, str):
        return not value or value.isspace()
    if isinstance(value, dict):
        items: Iterable[Json] = value.values()
    elif (
        isinstance(value, list) and value
    ):  # an empty list has a meaning: `"changes": []` is a plan that changes nothing
        items = value
    else:
        return value is None
    for item in items:  # noqa: SIM110  (the first item nearly always decides, and `all` takes twice as long to start)
        if (item and not item.isspace()) if isinstance(item, str) else not _is_unset(item):
            return False
    return True


def _expected_object(value: Json) -> str:
    return f"Expected an object, not {'a list' if isinstance(value, list) else 'a single value'}."


def _pointer(location: _Location) -> str:
    return _pointer(location[0]) + json_pointer(location[1:]) if location else ""
