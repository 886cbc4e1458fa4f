"""What a function takes, seen through the decorators on it.

`inspect.signature` assumes that a wrapper passes its arguments on unchanged. Many supply one themselves,
so the wrapper's source is read to see how it calls what it wraps.
"""

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from jobs.declaring import annotations

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
MAX_WRAPPERS = 20


class Accepted(NamedTuple):
    signature: Signature
    # False if a wrapper may change the arguments in a way that cannot be read from its source.
    is_certain: bool
    # The names that the annotations may use.
    namespace: dict[str, Any]


def accepted_by(function: Callable[..., Any], depth: int = 0) -> Accepted:
    own = _signature(function)
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    stars = {each.kind: each.name for each in own.parameters.values() if each.kind in VARIADIC}
    if not stars or hasattr(function, "__signature__") or depth > MAX_WRAPPERS:
        return Accepted(own, True, namespace)
    wrapped = getattr(function, "__wrapped__", None)
    if passing := _how_it_passes_on(function, stars):
        call, wrapped, changes_kwargs = passing
        inner = accepted_by(wrapped, depth + 1)
        signature = _combine(own, call, inner.signature)
        return Accepted(signature, inner.is_certain and not changes_kwargs, inner.namespace)
    if wrapped is None:
        return Accepted(own, True, namespace)
    return accepted_by(wrapped, depth + 1)._replace(is_certain=False)


def result_type(function: Callable[..., Any]) -> Any:
    """The return annotation, or None if the result needs no converting."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if isinstance(function, type):
        annotation: Any = function
    elif inspect.isbuiltin(function):
        return None
    else:
        written = _signature(function).return_annotation
        annotation = annotations.resolve(written, getattr(function, "__globals__", {}))
    return annotation if annotations.needs_conversion(annotation) else None


def _signature(function: Callable[..., Any]) -> Signature:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        import annotationlib

        options["annotation_format"] = annotationlib.Format.FORWARDREF
    try:
        return inspect.signature(function, follow_wrapped=False, **options)
    except (TypeError, ValueError):  # It is written in C.
        return inspect.signature(lambda *args, **kwargs: None)


def _how_it_passes_on(
    wrapper: Callable[..., Any], stars: dict[Any, str]
) -> tuple[ast.Call, Callable[..., Any], bool] | None:
    """The call `f(…, *args)` in a wrapper, the function `f`, and whether the wrapper edits its kwargs."""
    if not inspect.isfunction(wrapper) or not wrapper.__closure__ or Parameter.VAR_POSITIONAL not in stars:
        return None
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(wrapper.__code__)))))
        enclosed = inspect.getclosurevars(wrapper).nonlocals
    except (OSError, SyntaxError, ValueError):
        return None
    args, kwargs = stars[Parameter.VAR_POSITIONAL], stars.get(Parameter.VAR_KEYWORD)
    wrapped = getattr(wrapper, "__wrapped__", None)
    calls: dict[str, tuple[ast.Call, Any]] = {
        ast.dump(node): (node, target)
        for node in nodes
        if isinstance(node, ast.Call)
        and callable(target := enclosed.get(ast.unparse(node.func)))
        and (target is wrapped or (wrapped is None and inspect.isfunction(target)))
    }
    if len(calls) != 1 or any(_edits(node, args) for node in nodes):
        return None
    [(call, target)] = calls.values()
    starred = [ast.unparse(each) for each in call.args if isinstance(each, ast.Starred)]
    if starred != [f"*{args}"] or not isinstance(call.args[-1], ast.Starred):
        return None
    spread = [ast.unparse(each.value) for each in call.keywords if each.arg is None]
    changes_kwargs = spread != ([kwargs] if kwargs else []) or any(_edits(node, kwargs) for node in nodes)
    return call, target, changes_kwargs


def _edits(node: ast.AST, name: str | None) -> bool:
    match node:
        case ast.Name(id=found, ctx=ast.Store()) | ast.Subscript(
            ast.Name(id=found), _, ast.Store() | ast.Del()
        ):
            return found == name
        case ast.Attribute(ast.Name(id=found), "pop" | "setdefault" | "update" | "clear" | "popitem"):
            return found == name
    return False


def _combine(own: Signature, call: ast.Call, inner: Signature) -> Signature:
    """The wrapper's named parameters, and those of the wrapped function that the call does not supply."""
    named = [each for each in own.parameters.values() if each.kind not in VARIADIC]
    positional = [each.name for each in inner.parameters.values() if each.kind in POSITIONAL]
    supplied = {*positional[: len(call.args) - 1], *(each.arg for each in call.keywords)}
    supplied.update(each.name for each in named)
    rest = [each for each in inner.parameters.values() if each.name not in supplied]
    # Only the order of kinds matters for binding; a default before a required parameter does no harm.
    ordered = sorted(
        [*named, *rest], key=lambda each: POSITIONAL[1] if each.kind in POSITIONAL else each.kind
    )
    return Signature(ordered, return_annotation=inner.return_annotation, __validate_parameters__=False)
