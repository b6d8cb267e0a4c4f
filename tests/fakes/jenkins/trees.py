"""The `tree` parameter of Jenkins's API, such as `builds[number,actions[parameters[name]{0,2}]]{0,10}`."""

import functools
import re

_FIELD = re.compile(r"\w+")
_RANGE = re.compile(r"\{(\d*),(\d*)\}")


def prune(value, tree):
    """Keep the named fields. One that the object lacks is left out; a function is called if named."""
    return _prune(value, _parsed(tree))


def _prune(value, fields):
    if callable(value):
        value = value()
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, (inner, span) in fields.items():
        if name in value:
            field = value[name]() if callable(value[name]) else value[name]
            kept[name] = (
                [_prune(x, inner) for x in field[span]] if isinstance(field, list) else _prune(field, inner)
            )
    return kept


@functools.lru_cache
def _parsed(tree):
    fields, end = _parse(tree, 0)
    assert end == len(tree), tree
    return fields


def _parse(tree, at):
    fields = {}
    while True:
        name = _FIELD.match(tree, at)
        inner, span, at = {}, slice(None), name.end()
        if tree.startswith("[", at):
            inner, at = _parse(tree, at + 1)
            assert tree[at] == "]", tree
            at += 1
        if limits := _RANGE.match(tree, at):
            span, at = slice(*(int(limit) if limit else None for limit in limits.groups())), limits.end()
        fields[name[0]] = (inner, span)
        if not tree.startswith(",", at):
            return fields, at
        at += 1
