"""Runs a subcommand on a model's file, or on each part of an onnxruntime-genai folder, and prints the results."""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._genai import CONFIG_FILE, parts, read_config
from .._measure import Feeds
from .._progress import Progress
from .._provider import part_options
from .decoder_sizes import DecoderFile
from .failures import describe_failure
from .model_arguments import free_dimensions, load_arrays, make_feeds, noting_made_up

Result = dict[str, Any]


@dataclasses.dataclass
class Subject:
    """A file to run, and what the command line says about it."""

    path: Path
    options: dict[str, str]
    shapes: dict[str, tuple[int, ...]]
    given: Feeds
    part: str | None = None
    """Its name in a folder that has several, each of which takes the shapes and arrays that it has names for."""
    names: set[str] | None = None
    """Of its inputs and free dimensions, once it has loaded."""

    def feeds(self, session: Any) -> Feeds:
        inputs, shapes, given = session.get_inputs(), self.shapes, self.given
        self.names = {each.name for each in inputs} | free_dimensions(inputs)
        if self.part:
            shapes = {name: shape for name, shape in shapes.items() if name in self.names}
            given = {name: array for name, array in given.items() if name in self.names}
        return make_feeds(inputs, shapes, given, DecoderFile(self.path))

    def first_run(self, session: Any, feeds: Feeds) -> contextlib.AbstractContextManager[None]:
        return noting_made_up(session.get_inputs(), feeds, self.given)


def examine(
    arguments: argparse.Namespace,
    work: Callable[[Subject], Result],
    describe: Callable[[Result], str],
    *,
    objects: Callable[[Result], bool] = lambda _: False,
) -> int:
    """The exit status, which is 1 if a result has an `error`, or if the subcommand `objects` to it."""
    subjects = subjects_of(arguments)
    if len(subjects) == 1:
        results = [_with_progress(work, subjects[0])]
        whole, text = results[0], describe(results[0])
    else:
        results = [{"part": each.part, **_attempt(work, each)} for each in subjects]
        _require_names(subjects)
        whole = results[0] | {"other_parts": results[1:]}
        text = "\n\n".join(
            f"part     {each.part} ({each.path.name})\n{describe(result) if _has_findings(result) else 'failed'}"
            for each, result in zip(subjects, results, strict=True)
        )
    print(json.dumps(whole, indent=2) if arguments.json else text, flush=True)
    for each, result in zip(subjects, results, strict=True):
        if "error" in result:
            print(*filter(None, ["ort-vulkan", each.part, result["error"]]), sep=": ", file=sys.stderr)
    return int(any("error" in result or objects(result) for result in results))


def _with_progress(work: Callable[[Subject], Result], subject: Subject) -> Result:
    with Progress(f"compiling and running {subject.path.name!r}"):
        return work(subject)


def _attempt(work: Callable[[Subject], Result], subject: Subject) -> Result:
    """One part's failure does not hide the others' results."""
    try:
        return _with_progress(work, subject)
    except Exception as error:
        return {"error": describe_failure(error)}


def _has_findings(result: Result) -> bool:
    return bool(result.keys() - {"part", "error"})


def _require_names(subjects: list[Subject]) -> None:
    if all(each.names is not None for each in subjects):
        names = {name for each in subjects for name in each.names or ()}
        if unknown := (subjects[0].shapes.keys() | subjects[0].given.keys()) - names:
            listed = (", ".join(sorted(each)) for each in (unknown, names))
            raise ValueError("no part of the model has anything named {}; they have {}".format(*listed))


def subjects_of(arguments: argparse.Namespace) -> list[Subject]:
    files = _files(arguments.model)
    for path in files.values():
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {path}")
        try:
            str(path).encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"ONNX Runtime takes only paths in UTF-8, which {str(path)!a} is not") from error
    options, shapes, given = dict(arguments.option), dict(arguments.shape), load_arrays(arguments.inputs)
    (first, path), *others = files.items()
    return [
        Subject(path, options, shapes, given, first if others else None),
        *(Subject(path, part_options(options, name), shapes, given, name) for name, path in others),
    ]


def _files(model: Path) -> dict[str, Path]:
    if not model.is_dir():
        return {"model": model}
    if not (model / CONFIG_FILE).is_file():
        raise IsADirectoryError(f"{model} is a folder without a {CONFIG_FILE}: name the model's file")
    if not (found := parts(read_config(model))):
        raise ValueError(f"{model / CONFIG_FILE} names no ONNX file")
    return {part.name: model / part.filename for part in found}
