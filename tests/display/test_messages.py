"""Users print errors, and a redirected stdout on Windows encodes little beyond ASCII."""

import ast
from pathlib import Path

import svmqp

SPEAKERS = {"warn", "Need", "refuse", "_refuse", "refuse_entries", "require_room", "require_finite"}


def is_message(node):
    called = getattr(node, "func", None)
    name = getattr(called, "id", None) or getattr(called, "attr", None)
    return isinstance(node, ast.Raise) or name in SPEAKERS


def test_errors_and_warnings_are_ascii():
    texts = [
        (f"{path.name}:{part.lineno}", part.value)
        for path in Path(svmqp.__file__).parent.rglob("*.py")
        for node in filter(is_message, ast.walk(ast.parse(path.read_text("utf-8"))))
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    ]
    assert len(texts) > 100
    assert [(place, text) for place, text in texts if not text.isascii()] == []
