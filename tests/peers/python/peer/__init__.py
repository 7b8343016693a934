"""A client of esp's wire format, as docs/reference/wire-format.md describes it."""
