"""Finds from a function's source which columns of its batch it may read.

A trial run would miss a branch that the example does not take. So every use of the batch is
followed, and must be one that is known to touch only the columns that it names. After any other
use, the function may read them all.
"""

import ast
import builtins
import functools
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spark_tensor._models import _syntax

_BATCH, _UNKNOWN = object(), object()
_MAX_DEPTH = 8
_NAMESPACES = (types.ModuleType, type)
_LIBRARIES = ("numpy", "pandas")
# Each can reach a variable without naming it.
_REFLECTION = {"locals", "vars", "eval", "exec", "query", "f_locals"}


class _Uses(NamedTuple):
    """The attributes of one form of batch that touch no column but those that they are given."""

    reading: set[str]
    copying: set[str]
    dropping: set[str]
    blind: set[str]


_DICT = _Uses({"get", "pop"}, {"copy"}, set(), {"update"})
_USES = {
    "pandas": _Uses({"get", "pop"}, {"copy", "assign"}, {"drop"}, {"index"}),
    "pyarrow": _Uses(
        {"column", "select"}, {"append_column"}, {"drop", "drop_columns"}, {"num_rows"}
    ),
}


class _AnyColumn(Exception):
    """The batch goes where it cannot be followed."""


def of(fn: Any, batch_format: str) -> set[str] | None:
    """Returns the names that a callable may read, or None if it may read any."""
    found: set[str] = set()
    try:
        _follow(fn, [_BATCH], {}, batch_format, found, 0)
    except _AnyColumn:
        return None
    return found


def _follow(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], form: str, found: set[str], depth: int
) -> bool:
    """Adds what a call reads to `found`, and returns whether its result may be the batch."""
    if depth > _MAX_DEPTH or fn is _UNKNOWN or isinstance(fn, type):
        raise _AnyColumn
    if isinstance(fn, functools.partial):
        return _follow(
            fn.func, [*fn.args, *args], {**fn.keywords, **kwargs}, form, found, depth + 1
        )
    if isinstance(fn, types.MethodType):
        return _follow(fn.__func__, [fn.__self__, *args], kwargs, form, found, depth + 1)
    if not isinstance(fn, types.FunctionType):
        return _follow(_attribute(fn, "__call__"), args, kwargs, form, found, depth + 1)
    try:
        bound = inspect.signature(fn, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError:
        raise _AnyColumn from None
    bound.apply_defaults()
    nodes = _syntax.definitions(fn)
    given = sum(each is _BATCH for each in (*args, *kwargs.values()))
    if not nodes or given != sum(each is _BATCH for each in bound.arguments.values()):
        raise _AnyColumn
    returned = [_Body(fn, node, bound.arguments, form, found, depth).follow() for node in nodes]
    return any(returned)


def _attribute(owner: Any, name: str) -> Any:
    """Gets an attribute, unless that would run the user's code."""
    value = _UNKNOWN if owner is _UNKNOWN else inspect.getattr_static(owner, name, _UNKNOWN)
    if isinstance(value, types.FunctionType | staticmethod | classmethod):
        return getattr(owner, name)
    return _UNKNOWN if hasattr(type(value), "__get__") else value


class _Body:
    """Follows the batch through one function. A variable that ever holds it counts as the batch."""

    def __init__(
        self,
        fn: types.FunctionType,
        root: _syntax.Definition,
        arguments: Mapping[str, Any],
        form: str,
        found: set[str],
        depth: int,
    ) -> None:
        self._fn, self._root, self._arguments = fn, root, arguments
        self._form, self._found, self._depth = form, found, depth
        self._uses = _USES.get(form, _DICT)
        self._nodes = list(ast.walk(root))
        self._parents = {each: node for node in self._nodes for each in ast.iter_child_nodes(node)}
        codes = list(_syntax.nested(fn.__code__))
        self._locals = {name for each in codes for name in (*each.co_varnames, *each.co_cellvars)}
        self._is_opaque = any(_REFLECTION.intersection(each.co_names) for each in codes)
        self._aliases = [name for name, value in arguments.items() if value is _BATCH]
        self._returns_batch = False

    def follow(self) -> bool:
        if self._is_opaque or self._has(ast.Global, ast.Nonlocal, ast.ClassDef):
            raise _AnyColumn
        for alias in self._aliases:  # It grows on the way.
            for node in self._nodes:
                if isinstance(node, ast.Name) and node.id == alias:
                    self._use(node)
        return self._returns_batch

    def _use(self, node: ast.expr) -> None:
        """Follows an expression whose value may be the batch."""
        parent, is_dict = self._parents[node], self._uses is _DICT
        match parent:
            case ast.AugAssign(target=target, op=ast.BitOr()) if target is node and is_dict:
                pass
            case ast.AugAssign():
                raise _AnyColumn
            case _ if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                pass
            case ast.Expr():
                pass
            case ast.Return() | ast.Lambda() if self._scope(node) is self._root:
                self._returns_batch = True
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                self._alias(name)
            case ast.Subscript(value=value) if value is node:
                self._subscript(parent, parent.slice)
            case ast.Attribute():
                self._member(parent)
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[right]) if right is node:
                self._found |= self._names(parent.left, literal=True)
            case ast.IfExp(test=test) if test is not node:
                self._use(parent)
            case ast.BinOp(op=ast.BitOr()) if is_dict:
                self._use(parent)
            case ast.Dict() if is_dict and (None, node) in zip(
                parent.keys, parent.values, strict=True
            ):
                self._use(parent)
            case ast.Call():
                self._argument(node, parent)
            case ast.keyword() if isinstance(call := self._parents[parent], ast.Call):
                self._argument(node, call)
            case _:
                raise _AnyColumn

    def _subscript(self, node: ast.Subscript, key: ast.expr) -> None:
        is_augmented = isinstance(self._parents[node], ast.AugAssign)
        if is_augmented or not isinstance(node.ctx, ast.Store):
            self._found |= self._names(key)
        elif self._uses is not _DICT:
            self._names(key)  # Any other key of a table may stand for rows.

    def _member(self, node: ast.Attribute) -> None:
        name, uses, parent = node.attr, self._uses, self._parents[node]
        if name in uses.blind:
            return
        if self._form == "pandas" and not name.startswith("_") and not _is_table_member(name):
            self._found.add(name)
            return
        match parent:
            case ast.Subscript(slice=ast.Tuple(elts=[rows, key])) if name == "loc":
                self._require_data(rows)
                self._found |= self._names(key)
            case ast.Call(args=[key, *rest]) if parent.func is node and name in uses.reading:
                # With a default, a missing column would raise nothing.
                self._found |= self._names(key, literal=bool(rest) or name == "get")
            case ast.Call(args=args, keywords=keywords) if (
                parent.func is node and name in uses.dropping
            ):
                named = [each.value for each in keywords if each.arg in ("columns", "labels")]
                for key in (*args, *named):
                    self._found |= self._names(key)
                self._use(parent)
            case ast.Call(keywords=keywords) if parent.func is node and name in uses.copying:
                for each in keywords:
                    self._require_data(each.value)
                self._use(parent)
            case _:
                raise _AnyColumn

    def _argument(self, node: ast.expr, call: ast.Call) -> None:
        callee = self._value(call.func)
        if callee is len and self._uses is not _DICT:
            return
        if callee is dict and self._uses is _DICT:
            if any(each.value is node and each.arg for each in call.keywords):
                raise _AnyColumn
            self._use(call)
            return
        if any(isinstance(each, ast.Starred) for each in call.args) or not all(
            each.arg for each in call.keywords
        ):
            raise _AnyColumn

        def given(each: ast.expr) -> Any:
            return _BATCH if each is node else self._value(each)

        args = list(map(given, call.args))
        kwargs = {str(each.arg): given(each.value) for each in call.keywords}
        # A helper that gets a column's name could raise inside our handler.
        if call.func is node or self._catches():
            raise _AnyColumn
        if _follow(callee, args, kwargs, self._form, self._found, self._depth + 1):
            self._use(call)

    def _require_data(self, node: ast.expr, seen: frozenset[str] = frozenset()) -> None:
        """Follows a lambda, which pandas calls with the table, and refuses any other callable."""
        match node:
            case ast.Lambda(args=ast.arguments(args=[only], posonlyargs=[])):
                self._alias(only.arg)
            case ast.Constant() | ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Slice():
                pass
            case ast.List() | ast.ListComp():
                pass
            case ast.IfExp():
                self._require_data(node.body, seen)
                self._require_data(node.orelse, seen)
            case ast.Name(id=name) if name in self._locals - self._arguments.keys() - seen:
                for binding in self._bindings(name):
                    if not isinstance(binding, ast.Assign):
                        raise _AnyColumn
                    self._require_data(binding.value, seen | {name})
            case ast.Call(func=callee) if _may_make_callable(self._value(callee)):
                raise _AnyColumn
            case ast.Subscript(value=owner) | ast.Call(func=ast.Attribute(value=owner)) if (
                _holds_callable(self._value(owner))
            ):
                raise _AnyColumn
            case ast.Attribute(value=owner) if isinstance(self._value(owner), _NAMESPACES):
                if (value := self._value(node)) is _UNKNOWN or callable(value):
                    raise _AnyColumn
            case ast.Call() | ast.Attribute() | ast.Subscript() if self._is_computed(node):
                pass
            case ast.Call(func=ast.Attribute(value=owner)):
                self._require_data(owner, seen)
            case _ if not isinstance(self._value(node), int | float | str):
                raise _AnyColumn

    def _is_computed(self, node: ast.expr) -> bool:
        """Tells whether a value is made from the batch's columns, or by NumPy or pandas."""
        for each in ast.walk(node):
            if not isinstance(each, ast.Name):
                continue
            value = self._value(each)
            if each.id in self._aliases or (
                isinstance(value, types.ModuleType) and value.__name__ in _LIBRARIES
            ):
                return True
        return False

    def _names(self, key: ast.expr, literal: bool = False) -> set[str]:
        """Returns the names that a key may stand for.

        A variable could change later. That is allowed only where a missing column then raises.
        """
        match key:
            case ast.Constant(value=str(name)):
                return {name}
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return {name for each in items for name in self._names(each, literal)}
            case _ if literal or self._catches():
                raise _AnyColumn
            case ast.Name(id=name) if name in self._locals - self._arguments.keys():
                loops = self._bindings(name)
                if not all(isinstance(each, ast.For | ast.comprehension) for each in loops):
                    raise _AnyColumn
                lists = [
                    each.iter for each in loops if isinstance(each, ast.For | ast.comprehension)
                ]
                if any(isinstance(each, ast.Name) and each.id == name for each in lists):
                    raise _AnyColumn
                return {name for each in lists for name in self._names(each)}
        value = self._value(key)
        names = list(value) if isinstance(value, list | tuple) else [value]
        if not all(isinstance(each, str) for each in names):
            raise _AnyColumn
        return set(names)

    def _value(self, node: ast.expr) -> Any:
        """Returns the value of a constant, or of a name that the function does not assign."""
        match node:
            case ast.Constant():
                return node.value
            case ast.Attribute(attr=name) if not any(
                isinstance(each, ast.Attribute)
                and each.attr == name
                and isinstance(each.ctx, ast.Store)
                for each in self._nodes
            ):
                return _attribute(self._value(node.value), name)
            case ast.Name(id=name) if name in self._locals:
                binders = [each for each in self._nodes if _binds(each, name)]
                value = self._arguments.get(name, _UNKNOWN)
                return value if len(binders) == 1 and value is not _BATCH else _UNKNOWN
            case ast.Name(id=name):
                code = self._fn.__code__
                cells = dict(zip(code.co_freevars, self._fn.__closure__ or (), strict=True))
                if name not in cells:
                    return self._fn.__globals__.get(name, getattr(builtins, name, _UNKNOWN))
                try:
                    return cells[name].cell_contents
                except ValueError:
                    return _UNKNOWN
        return _UNKNOWN

    def _bindings(self, name: str) -> list[ast.AST]:
        """Returns the statements that assign a local variable."""
        binders = [each for each in self._nodes if _binds(each, name)]
        if not binders or not all(isinstance(each, ast.Name) for each in binders):
            raise _AnyColumn
        return [self._parents[each] for each in binders]

    def _alias(self, name: str) -> None:
        if name not in self._aliases:
            self._aliases.append(name)

    def _scope(self, node: ast.AST) -> ast.AST:
        node = self._parents[node]
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        return node if is_function else self._scope(node)

    def _catches(self) -> bool:
        return self._has(ast.Try, ast.With, getattr(ast, "TryStar", ast.Try))

    def _has(self, *kinds: type) -> bool:
        return any(isinstance(each, kinds) for each in self._nodes)


def _may_make_callable(callee: Any) -> bool:
    """Is true of a class such as `partial`, and of a user's function that defines another."""
    if isinstance(callee, type):
        return any("__call__" in vars(each) for each in callee.__mro__)
    if not isinstance(callee, types.FunctionType):
        return False
    if str(callee.__module__).partition(".")[0] in _LIBRARIES:
        return False
    _, *inner = _syntax.nested(callee.__code__)
    return any(each.co_name == "<lambda>" or each.co_name.isidentifier() for each in inner)


def _holds_callable(value: Any) -> bool:
    """Is true of a table of functions, from which a column's value could pick one."""
    items = value.values() if isinstance(value, Mapping) else value
    is_table = isinstance(value, Mapping | list | tuple)
    return is_table and any(callable(each) or _holds_callable(each) for each in items)


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.arg):
        return node.arg == name
    return name in (getattr(node, "name", None), getattr(node, "asname", None))


def _is_table_member(name: str) -> bool:
    import pandas as pd

    return hasattr(pd.DataFrame, name)
