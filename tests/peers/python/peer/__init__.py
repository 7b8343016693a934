"""A client of esp's wire format, as docs/wire-format.md describes it."""
