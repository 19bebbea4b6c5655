"""Read and write model files: binary or text, with external data, at any size."""

from __future__ import annotations

import contextlib
import copy
import filecmp
import itertools
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf import json_format, message, text_format  # type: ignore[import-untyped]

# Tensors move to a data file well before the model reaches protobuf's limit of 2 GB.
_EMBEDDED_BYTES = 2**30 + 2**29
# onnxruntime's shape inference cannot read small operands, such as axes, from a data file.
_SMALLEST_EXTERNAL_BYTES = 1024
_TEXT_HINT = "a text model must end in .onnxtxt, .textproto or .json"


class ModelFileError(ValueError):
    """A model file cannot be read or written. The message is one line that names the file and the cause."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return " ".join(f"{os.fspath(path)}: {cause}".splitlines())


def load_model(path: str | os.PathLike[str]) -> ir.Model:
    """Read a model in the format that its extension names, binary by default.

    External data is checked to be present, long enough and inside the model's folder, but is not read.
    """
    proto = _read(Path(path))
    if proto.graph.sparse_initializer or proto.training_info:
        raise ModelFileError(path, "sparse initializers and training information are not supported")
    try:
        model = _deserialize(proto)
    except (ir.serde.SerdeError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise ModelFileError(path, f"not a valid ONNX model: {cause}") from error
    if (name := undefined_value(model)) is not None:
        raise ModelFileError(path, f"not a valid ONNX model: nothing defines the value {name!r}")
    folder = Path(path).absolute().parent
    for tensor in external_tensors(model):
        tensor.base_dir = str(folder)
        _check_data(path, tensor)
    # onnx-ir moves only the main graph's data when it saves, so a function keeps its own in memory.
    for function in model.functions.values():
        for node in function.all_nodes():
            for name, attribute in node.attributes.items():
                if isinstance(attribute.value, ir.ExternalTensor):
                    (loaded,) = ir.external_data.convert_tensors_from_external([attribute.value])
                    node.attributes[name] = ir.AttrTensor(name, loaded)
    return model


def read_model(model: object) -> ir.Model:
    """A caller's ModelProto, which is not modified, or the file at a path."""
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto or a path; got {type(model).__name__}")
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError("model must have a graph and an opset; got a ModelProto without")
    # onnx-ir writes names into the tensors that it wraps.
    read = _deserialize(copy.deepcopy(model))
    if not model.graph.sparse_initializer and (name := undefined_value(read)) is not None:
        raise ValueError(f"model must define every value that it uses; got none for {name!r}")
    return read


def save_model(
    model: ir.Model, path: str | os.PathLike[str], *, check: Callable[[Path], None] | None = None
) -> None:
    """Write a model, whole or not at all, in the format that the extension names.

    A model that has external or lazy tensors, or is too large for one file, gets a data file: `NAME.data`, or
    `NAME.1.data` and so on, since no existing data file is overwritten or removed. A model that replaces the
    file it came from goes on using that file's data. A link at `path` is replaced, not followed.

    `check` is given the finished file under a temporary name. If it raises, nothing is written.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise ModelFileError(path, "cannot be written: not a regular file")
    if _format(path) == "onnxtxt" and not _prints_floats_whole():
        raise ModelFileError(
            path, "cannot be written: the installed onnx rounds floats to six digits in text"
        )
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".scatterfuncs-") as folder,
            contextlib.ExitStack() as undo,
        ):
            staged = Path(folder, path.name)
            data = _stage(model, path, staged)
            if data is not None and not data.exists():
                data.touch(exist_ok=False)
                undo.callback(data.unlink)
                staged.with_name(data.name).replace(data)
            # Only beside its data files can the model be checked.
            finished = staged.replace(f"{folder}.staged{path.suffix}")
            undo.callback(finished.unlink)
            if path.exists():
                shutil.copymode(path, finished)
            if check is not None:
                check(finished)
            finished.replace(path)
            undo.pop_all()
    except OSError as error:
        raise ModelFileError(path, f"cannot be written: {error.strerror or error}") from error


@contextlib.contextmanager
def as_binary(path: Path) -> Iterator[Path]:
    """The file itself, or for a text model a binary copy that finds the same data files."""
    if _format(path) == "protobuf":
        yield path
        return
    proto = _read(path)
    beside = path.parent if external_tensors(ir.serde.deserialize_model(proto)) else None
    handle, name = tempfile.mkstemp(".onnx", ".scatterfuncs-", beside)
    try:
        with open(handle, "wb") as file:
            file.write(proto.SerializeToString())
        yield Path(name)
    finally:
        os.unlink(name)


def is_data_file(path: Path) -> bool:
    """Whether `path` holds weights: by its name, or because a model in its folder refers to it."""
    if not path.is_file() or _named_format(path):
        return False
    models = (other for other in path.parent.iterdir() if _named_format(other) and other.is_file())
    return path.name.endswith((".data", ".onnx_data")) or any(
        path.resolve() in _data_files_at(model) for model in models
    )


def external_tensors(model: ir.Model) -> list[ir.ExternalTensor]:
    """The model's tensors whose values are in a data file."""
    return [tensor for tensor in _tensors(model) if isinstance(tensor, ir.ExternalTensor)]


def undefined_value(model: ir.Model) -> str | None:
    """The name of a value that is read or given as an output, but is no input, initializer or node's result."""
    for graph in _graphs(model):
        for value in (*graph.outputs, *(value for node in graph for value in node.inputs)):
            if value and value.producer() is None and not (value.is_graph_input() or value.is_initializer()):
                return value.name
    return None


def _graphs(model: ir.Model) -> Iterator[ir.Graph]:
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        yield from (root, *root.subgraphs())


def _tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    for graph in _graphs(model):
        yield from (v.const_value for v in graph.initializers.values() if v.const_value is not None)
        for attribute in (a for node in graph for a in node.attributes.values() if not a.is_ref()):
            if attribute.type == ir.AttributeType.TENSOR:
                yield attribute.value
            elif attribute.type == ir.AttributeType.TENSORS:
                yield from attribute.value


def _deserialize(proto: onnx.ModelProto) -> ir.Model:
    """The model with its nodes in order, and with the standard domain under its usual name."""
    model = ir.serde.deserialize_model(proto)
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        graph.sort()
        if (version := graph.opset_imports.pop("ai.onnx", None)) is None:
            continue
        if (other := graph.opset_imports.setdefault("", version)) != version:
            raise ValueError(f'the domains "" and "ai.onnx" must have one opset; got {other} and {version}')
    return model


def _named_format(path: Path) -> str | None:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())


def _format(path: Path) -> str:
    return _named_format(path) or "protobuf"


def _read(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise ModelFileError(path, "not an ONNX model: a model file cannot exceed 2 GB")
        content = path.read_bytes()
    except FileNotFoundError:
        raise ModelFileError(path, "no such file") from None
    except OSError as error:
        raise ModelFileError(path, f"cannot be read: {error.strerror}") from error
    if not content or content.isspace():
        raise ModelFileError(path, "the file is empty")
    if _format(path) == "protobuf":
        # Every writer starts with field 1, the IR version.
        truncated = "the model is truncated or damaged"
        cause = truncated if content.startswith(b"\x08") else f"not an ONNX model ({_TEXT_HINT})"
        try:
            proto = onnx.load_model_from_string(content)
        except message.DecodeError as error:
            raise ModelFileError(path, cause) from error
    else:
        cause = "not an ONNX model, or a truncated one: it has no graph or no opset"
        proto = _parse_text(path, content)
    # A cut between two fields still parses. The graph and the opsets come late in the file.
    if not proto.HasField("graph") or not proto.opset_import:
        raise ModelFileError(path, cause)
    return proto


def _parse_text(path: Path, content: bytes) -> onnx.ModelProto:
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise ModelFileError(path, f"not UTF-8 text, as a {path.suffix} model must be") from error
    try:
        with warnings.catch_warnings(action="ignore"):  # onnx calls its text syntax experimental
            return onnx.load_model_from_string(text, _format(path))
    except (onnx.parser.ParseError, text_format.ParseError, json_format.ParseError, ValueError) as error:
        detail = error.args[0]
        lines = (detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)).splitlines()
        # The lines in between quote the file, at any length.
        summary = " ".join(line[:160] for line in dict.fromkeys((lines[0], lines[-1])))
        raise ModelFileError(path, f"not an ONNX text model, or a truncated one: {summary}") from error


def _check_data(path: str | os.PathLike[str], tensor: ir.ExternalTensor) -> None:
    data = Path(os.path.realpath(tensor.path))
    subject = f"external data {os.fspath(tensor.location)!r} of tensor {tensor.name!r}"
    if os.path.isabs(tensor.location):
        raise ModelFileError(
            path, f"{subject} has an absolute path, which may lead outside the model's folder"
        )
    if not data.is_relative_to(os.path.realpath(tensor.base_dir)):
        raise ModelFileError(path, f"{subject} is outside the model's folder")
    if not data.is_file():
        raise ModelFileError(path, f"{subject} is missing")
    status = data.stat()
    if status.st_nlink > 1:
        raise ModelFileError(path, f"{subject} is a hard link, which ONNX does not allow; copy the file")
    if tensor.length is not None and tensor.length < tensor.nbytes:
        raise ModelFileError(path, f"{subject} is too short: {tensor.length} bytes of {tensor.nbytes}")
    if status.st_size < (needed := (tensor.offset or 0) + (tensor.length or tensor.nbytes)):
        raise ModelFileError(path, f"{subject} is truncated: the file has {status.st_size} bytes of {needed}")


def _data_files(model: ir.Model) -> set[Path]:
    return {Path(tensor.path).resolve() for tensor in external_tensors(model)}


def _prints_floats_whole() -> bool:
    graph = onnx.parser.parse_graph("g () => () <float x = {1234567}> {}")
    return "1234567" in onnx.printer.to_text(graph)


def _data_files_at(path: Path) -> set[Path]:
    try:
        return _data_files(load_model(path))
    except ModelFileError:
        return set()


def _stage(model: ir.Model, path: Path, staged: Path) -> Path | None:
    """Write the model to `staged`, and any data file beside it. Returns where that data file belongs."""
    sources = _data_files(model)
    held = [tensor for tensor in _tensors(model) if not isinstance(tensor, ir.ExternalTensor)]
    fits = sum(t.nbytes for t in held) <= _EMBEDDED_BYTES and not any(
        isinstance(t, ir.LazyTensor) for t in held
    )
    same_folder = all(path.parent.samefile(tensor.base_dir or ".") for tensor in external_tensors(model))
    if fits and same_folder and (not sources or sources <= _data_files_at(path)):
        ir.save(model, staged, format=_format(path))
        return None

    def save_with(data: Path) -> Path:
        ir.save(
            model,
            staged,
            format=_format(path),
            external_data=data.name,
            size_threshold_bytes=_SMALLEST_EXTERNAL_BYTES,
            convert_attributes=True,
        )
        return staged.with_name(data.name)

    def candidate(number: int) -> Path:
        return path.with_name(f"{path.name}{f'.{number}' if number else ''}.data")

    taken = list(itertools.takewhile(os.path.lexists, map(candidate, itertools.count())))
    written = save_with(candidate(len(taken)))
    if not written.exists() or not written.stat().st_size:
        return None
    # A command that is run again finds its own data, and must not fill the disk with copies.
    for data in taken:
        is_plain = not data.is_symlink() and data.stat().st_nlink == 1 and data.resolve() not in sources
        if is_plain and filecmp.cmp(data, written, shallow=False):
            written.unlink()
            save_with(data)
            return data
    return candidate(len(taken))
