"""Laying settings over others, from a file or from the command line."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from recnb.errors import RecnbError


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, at every depth."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Nested values from arguments such as `schemes.cid.k=200`. Each value is read as YAML."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals:
            raise RecnbError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            raise RecnbError(f"the value in --set {assignment} is not valid YAML") from None
        for key in reversed(path.strip().split(".")):
            value = {key: value}
        values = merged(values, value)
    return values
