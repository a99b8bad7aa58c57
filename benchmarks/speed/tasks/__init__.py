"""The tasks, in the order of docs/speed.md."""

from importlib import import_module

for _name in ("regression", "outcomes", "groups", "maps", "series", "sampling", "questions"):
    import_module(f"tasks.{_name}")
