"""Writes reference.md from the docstrings. A member without one is left out."""

import ast
import inspect
import itertools
import pkgutil
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oneshot_jax

PAGE = Path(__file__).with_name("reference.md")
OTHERS = {
    "Results": [
        "recognition.predictions:Prediction",
        "recognition.predictions:Predictions",
        "recognition.predictions:Skipped",
        "recognition.finding:Detection",
        "recognition.finding:Detections",
        "recognition.recognizer:Match",
        "recognition.recognizer:Assumption",
        "recognition.review:Reviewed",
        "recognition.embedding:Embedding",
        "evaluation.results:Evaluation",
        "evaluation.confusion:Confusion",
    ],
    "`oneshot_jax.report.reports`": [
        "report.reports:prediction_report",
        "report.reports:finding_report",
        "report.reports:examples_report",
        "report.reports:evaluation_report",
    ],
    "`oneshot_jax.sklearn`": ["sklearn:OneShotClassifier"],
    "`oneshot_jax.testing`": ["testing:check_contract"],
}


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def _fields(kind: type) -> Iterator[tuple[str, str]]:
    """Each with the string that follows it, which Python does not keep."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body
    for node, following in itertools.zip_longest(body, body[1:]):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            text = following.value.value if isinstance(following, ast.Expr) else ""
            if text or issubclass(kind, tuple):
                yield node.target.id, text


def _class(kind: type) -> Iterator[str]:
    is_built_by_users = "__init__" in vars(kind) and not hasattr(kind, "__dataclass_fields__")
    yield f"### `{_call(kind.__name__, kind.__init__) if is_built_by_users else kind.__name__}`"
    yield inspect.cleandoc(kind.__doc__ or "")
    members = {name: one for name, one in vars(kind).items() if not name.startswith("_") and one.__doc__}
    fields = [*_fields(kind), *((name, one.__doc__) for name, one in members.items() if isinstance(one, property))]
    if fields:
        rows = (f"| `{name}` | {' '.join(text.split())} |" for name, text in fields)
        yield "\n".join(["| Attribute | |", "|---|---|", *rows])
    for name, method in members.items():
        if inspect.isfunction(method):
            yield f"#### `{_call(name, method)}`"
            yield inspect.cleandoc(method.__doc__)


def _entry(documented: Any) -> Iterator[str]:
    if isinstance(documented, type):
        yield from _class(documented)
    else:
        yield from (f"### `{_call(documented.__name__, documented)}`", inspect.cleandoc(documented.__doc__ or ""))


def text() -> str:
    own = sorted((getattr(oneshot_jax, name) for name in oneshot_jax.__all__), key=inspect.isclass)
    sections = {"`oneshot_jax`": own} | {
        heading: [pkgutil.resolve_name(f"oneshot_jax.{name}") for name in names]
        for heading, names in OTHERS.items()
    }
    parts = ["# Python reference", "Made from the docstrings by `python docs/build_reference.py`."]
    for heading, entries in sections.items():
        parts += [f"## {heading}", *(part for documented in entries for part in _entry(documented))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
