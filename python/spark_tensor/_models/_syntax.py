"""Finds the syntax tree of a Python function."""

import __future__

import ast
import linecache
import types
import warnings
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.Lambda


def definitions(fn: types.FunctionType) -> list[Definition]:
    """Returns the nodes that may be the function, which are several if lambdas share a line.

    There are none if its source is gone, or has changed since it was compiled.
    """
    code = fn.__code__
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The user has seen those of their source.
            module = ast.parse("".join(linecache.getlines(code.co_filename, fn.__globals__)))
            # A notebook compiles each statement of a cell alone, which gives other bytecode.
            alone = [
                ast.Module([each], [])
                for each in module.body
                if _first_line(each) <= code.co_firstlineno <= (each.end_lineno or 0)
            ]
            if not any(code in _compiled(each, code) for each in (*alone, module)):
                return []
    except (SyntaxError, ValueError):
        return []
    return [
        node
        for node in ast.walk(module)
        if isinstance(node, Definition)
        and _first_line(node) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
        and [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        == list(code.co_varnames[: code.co_argcount])
    ]


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """Gives a code object, and all that are defined inside it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from nested(each)


def _compiled(module: ast.Module, like: types.CodeType) -> Iterator[types.CodeType]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | like.co_flags & __future__.annotations.compiler_flag
    return nested(compile(module, like.co_filename, "exec", flags, dont_inherit=True))


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
