"""Stored tables, and the statistics that rank variants."""
