"""Check that the docstrings of the API in `ghfr.__all__` document each parameter, result and field."""

import annotationlib
import dataclasses
import inspect
import re

import pytest

import ghfr

EXPORTED_OBJECTS = [getattr(ghfr, name) for name in ghfr.__all__]
EXPORTED_CLASSES = [exported for exported in EXPORTED_OBJECTS if inspect.isclass(exported)]


def is_defined_in_ghfr(definition):
    return definition.__module__.startswith("ghfr.")


def get_qualified_name(definition):
    return definition.__qualname__


def get_field_names(cls):
    """Return the public fields of a dataclass or NamedTuple, or an empty list for any other class."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = getattr(cls, "_fields", ())
    return [name for name in names if not name.startswith("_")]


def iter_public_methods(cls):
    """Yield the functions behind the public methods of `cls`, including inherited ones."""
    for name, member in inspect.getmembers_static(cls):
        if name.startswith("_") and name != "__call__":
            continue
        match member:
            case classmethod(__func__=function) | staticmethod(__func__=function):
                yield function
            case _ if inspect.isfunction(member):
                yield member


def list_public_functions():
    """Return each exported function and each public method of an exported class once."""
    functions = [exported for exported in EXPORTED_OBJECTS if inspect.isfunction(exported)]
    for cls in EXPORTED_CLASSES:
        functions.extend(iter_public_methods(cls))
    return list(dict.fromkeys(filter(is_defined_in_ghfr, functions)))


def get_signature(function):
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)


def get_parameter_names(function):
    return [name for name in get_signature(function).parameters if name not in {"self", "cls"}]


def parse_section_names(docstring, title):
    """Return the names that have an entry in the Google-style section `title` of `docstring`."""
    section = re.search(rf"^{title}:\n((?: {{4}}.*\n?|\n)+)", docstring, re.MULTILINE)
    return re.findall(r"^ {4}\*{0,2}(\w+):", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize("function", list_public_functions(), ids=get_qualified_name)
def test_function_docstring_names_each_parameter_and_result(function):
    docstring = inspect.getdoc(function)
    assert docstring
    is_one_line = "\n" not in docstring
    documented_names = re.findall(r"`(\w+)`", docstring) if is_one_line else parse_section_names(docstring, "Args")
    assert [name for name in get_parameter_names(function) if name not in documented_names] == []
    has_result = get_signature(function).return_annotation not in {"None", "Iterator[None]", "Generator[None]"}
    if has_result and not is_one_line:
        assert re.search(r"^(Returns?|Yields?)\b", docstring, re.MULTILINE)


@pytest.mark.parametrize("cls", list(filter(get_field_names, EXPORTED_CLASSES)), ids=get_qualified_name)
def test_class_docstring_names_each_public_field(cls):
    documented_names = parse_section_names(inspect.getdoc(cls), "Attributes")
    assert [name for name in get_field_names(cls) if name not in documented_names] == []
