import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_ray.config import load_config
from cl_ray.core.errors import ConfigError
from cl_ray.io.documents import MAX_YAML_BYTES, parse_yaml

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("[no, on, Off, 007, 1_000, 12:30, 2024-01-02]", ["no", "on", "Off", "007", "1_000", "12:30", "2024-01-02"]),
        ("[1e-3, 0.5, .5, -2, 0, true, null, '1']", [0.001, 0.5, 0.5, -2, 0, True, None, "1"]),
        ("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}}),
        (r"""[C:\new, 'C:\new', "C:\\new"]""", [r"C:\new"] * 3),
        ("a: é\r\n".encode("utf-8-sig"), {"a": "é"}),
        ("a: é\r\n".encode("utf-16"), {"a": "é"}),
    ],
)
def test_values(text, expected):
    assert parse_yaml(text, "x.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: a is already set on line 1"),
        ("a:\n\tb: 1", "line 2: there is a tab"),
        ('a: 1\nb: "C:\\Users\\me"', "line 2: .*Windows path in single quotes"),
        ('b: "C:\\new\\train"', "Windows path"),
        ('b: "data\\train"', "Windows path"),
        ("a: [1, 2\nb: 3", "line 2: .*starts on line 1"),
        ("a: é".encode("cp1252"), "Save it as UTF-8"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: .*constructor"),
        ("a: !!int x", "does not fit"),
        ("[" * 100_000, "nested more than 32"),
        ("- " * 100, "nested more than 32"),
        (BOMB, "aliases expanded"),
        ("&a [*a]", "aliases expanded"),
        ("#" * (MAX_YAML_BYTES + 1), "the limit for YAML"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_errors_give_the_line_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=r"x\.yaml.*" + message):
        parse_yaml(text, "x.yaml")


TEXT = st.text("abno 01:#-é", max_size=6)
VALUES = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30) | TEXT


@given(st.recursive(VALUES, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=10))
def test_json_round_trips(value):
    assert parse_yaml(json.dumps(value), "x.yaml") == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("domains: {../x: {data: x}}", "domains: '../x' cannot be a name"),
        ("domains: {day: data/day}", "domains.day: should be settings with their values, .*, not 'data/day'"),
        ("domains: [day]", r"domains: should be names with their values, .*, not \['day'\]"),
        ("train:\n  # steps: 5", "train: should be settings with their values, .*, not empty"),
        ("train: {step: 5}", "train.step: there is no such setting. Did you mean steps"),
    ],
)
def test_config_errors_give_the_key(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(f"store: s\n{text}")
    with pytest.raises(ConfigError, match=rf"c\.yaml: {message}"):
        load_config(tmp_path / "c.yaml")


def test_config_files_are_read_this_way(tmp_path):
    (tmp_path / "c.yaml").write_text("store: s\nclasses: [no, 007]\ntrain: {lr: 1e-3}\ndomains: {on: {data: 010}}")
    config = load_config(tmp_path / "c.yaml")
    assert (config.classes, config.train.lr) == (("no", "007"), 0.001)
    assert config.domains["on"].data == str(tmp_path / "010")
