"""Attribute values, which are stored beside the log so that they can be deleted. See docs/values.md."""
