"""Checks bundles and receipts with no server."""
