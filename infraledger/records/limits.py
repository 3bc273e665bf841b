"""Size limits on requests and records."""

REQUEST_BYTES = 32 * 1024 * 1024  # after gunzip
VALUES = 1_000_000  # in a request's JSON
NESTING = 64
CHANGES = 50_000
ITEMS = 50_000  # in any other list of a record
NAME_CHARACTERS = 255
BATCH_RECORDS = 1_000

# A run's attribute values. See docs/values.md.
VALUE_CHANGES = 100_000
VALUE_PATH_CHARACTERS = 4_096  # an address or a path
VALUE_CHARACTERS = 65_536  # one text
VALUES_BYTES = 16 * 1024 * 1024  # as JSON
