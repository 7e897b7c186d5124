"""Configs: their tables, their files, and the names that ship."""
