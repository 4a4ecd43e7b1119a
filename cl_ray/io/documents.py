"""YAML as people write it."""

import re
from typing import Any

import yaml

from cl_ray.core.errors import ConfigError

MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 50_000

_TAG = "tag:yaml.org,2002:"
# YAML 1.2's plain values, less the numbers with leading zeros: `no`, `on`, `007` and dates stay text.
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(0|[1-9][0-9]*)[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes | str) -> None:
        super().__init__(content)
        self.depth = self.values = 0
        self.sizes: dict[yaml.Node | None, int] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is not yaml.ScalarNode:
            return super().resolve(kind, value, implicit)
        plain = _PLAIN_VALUES if implicit[0] else {}
        return _TAG + next((tag for tag, pattern in plain.items() if re.fullmatch(pattern, value)), "str")

    def fetch_flow_collection_start(self, token: Any) -> None:
        self._limit_depth(self.flow_level)  # The scanner looks far ahead, and slows down as brackets pile up.
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self.values
        self.depth += 1
        self._limit_depth(self.depth)
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias counts as all that it stands for. One inside its own anchor has no size yet, and no end.
        self.values += self.sizes.get(node, MAX_YAML_VALUES) if is_alias else 1
        self.sizes.setdefault(node, self.values - before)
        if self.values > MAX_YAML_VALUES:
            raise self._error(f"with its aliases expanded, it has more than {MAX_YAML_VALUES:,} values")
        if isinstance(node, yaml.MappingNode) and not is_alias:
            self._refuse_repeats(node)
        return node

    def _refuse_repeats(self, mapping: yaml.MappingNode) -> None:
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in lines:
                    raise self._error(f"{key.value} is already set on line {lines[key.value]}. Keep one", key)
                lines[key.value] = key.start_mark.line + 1

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        # "C:\new\train" is valid YAML, but holds a line break and a tab.
        if re.match(r'"([A-Za-z]:|\.\.?)\\[^\\]|"[^"\\\n]*\w\\[abefrtv]\w', self.prefix(256)):
            raise self._error(_BACKSLASH)
        return super().scan_flow_scalar(style)

    def _limit_depth(self, depth: int) -> None:
        if depth > MAX_YAML_DEPTH:
            raise self._error(f"it is nested more than {MAX_YAML_DEPTH} levels deep")

    def _error(self, problem: str, node: yaml.Node | None = None) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark if node else self.get_mark())


_BACKSLASH = (
    "in double quotes a backslash starts an escape. Put a Windows path in single quotes, or use forward slashes"
)


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """`origin` names the file or argument in errors."""
    if len(content) > MAX_YAML_BYTES:
        raise ConfigError(f"{origin} has {len(content):,} bytes; the limit for YAML is {MAX_YAML_BYTES:,}.")
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: {_cause(error)}.") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{origin} is not UTF-8 text (at position {error.position}). Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError) as error:
        raise ConfigError(f"{origin} has a value that does not fit its !!tag: {error}.") from None


def _cause(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "there is a tab, which YAML does not allow here. Use spaces"
    if "escape" in problem:
        return _BACKSLASH
    if "mapping values are not allowed" in problem:
        return "this colon is not valid YAML here. Check the indentation, or put the value in quotes"
    start = f" that starts on line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"not valid YAML: {problem} ({error.context}{start})" if error.context else problem
