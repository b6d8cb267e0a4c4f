"""Reads the file of test patterns that `stagebot map --test-list` takes."""

import re

from pipelines.catalog.formats.entries import split_markers
from pipelines.catalog.formats.yaml_nodes import YamlNode, parse_yaml


def patterns_in(text: str, path: str) -> list[str]:
    """Return one pattern for each line, or, in a YAML file, for each list item outside a `condition`."""
    if path.lower().endswith((".yml", ".yaml")):
        lines = _items(parse_yaml(text, path), in_list=True)
    else:
        lines = [re.split(r"(?:^|\s)#", line)[0].strip() for line in text.split("\n")]
    return [split_markers(line)[0] for line in lines if line]


def _items(node: YamlNode, *, in_list: bool) -> list[str]:
    if isinstance(node.value, dict):
        children = (child for key, child in node.value.items() if key != "condition")
        return [item for child in children for item in _items(child, in_list=False)]
    if isinstance(node.value, list):
        return [item for child in node.value for item in _items(child, in_list=True)]
    return [node.value.strip()] if node.value and in_list else []
