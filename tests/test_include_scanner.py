"""The scanner sees every way of writing an include that a compiler accepts."""

import subprocess

import pytest

from opkiln.engine.includes import directives

FORMS = [
    b"#include OPERAND",
    b" \t# include OPERAND",
    b"\xef\xbb\xbf#include OPERAND",
    b"int a;\r#include OPERAND",
    b"%:include OPERAND",
    b"/* a\n */ # /* b */ include /* c */ OPERAND",
    b"#inc\\\r\nlude OPERAND",
    b"#import OPERAND",
    b"// #include /*\n#include OPERAND\n/* a */ int b;",
    b"#if __has_include ( OPERAND )\nint found;\n#endif",
]


@pytest.mark.parametrize("form", FORMS)
def test_an_include_is_seen_by_name_and_through_a_macro(tmp_path, form):
    (tmp_path / "a.h").write_text("int found;\n")
    named, computed = (form.replace(b"OPERAND", operand) + b"\n" for operand in (b'"a.h"', b"NAME"))
    for text in (named, computed):
        command = ["g++", "-E", "-xc++", '-DNAME="a.h"', "-"]
        assert b"int found;" in subprocess.run(command, input=text, cwd=tmp_path, capture_output=True).stdout
    assert directives(named) == ([("a.h", True, False)], False)
    assert directives(computed) == ([], True)


def test_words_in_a_comment_are_no_computed_include():
    assert directives(b"// #include nothing else\n#include_next <b.h>\n") == ([("b.h", False, True)], False)


def test_a_name_is_taken_as_it_is_written():
    assert directives(b'#include "a%:b.h"\n') == ([("a%:b.h", True, False)], False)
