"""Read and write model files: binary or text, with external data, at any size."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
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
        model = ir.serde.deserialize_model(proto)
    except ir.serde.SerdeError as error:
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


def save_model(model: ir.Model, path: str | os.PathLike[str]) -> None:
    """Write a model, whole or not at all, in the format that the extension names.

    A model that has external data, or is too large for one file, gets a data file, `NAME.data`. One that
    replaces the file it came from goes on using that file's data, which is not touched.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise ModelFileError(path, "cannot be written: not a regular file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".scatterfuncs-") as folder:
            _save(model, path, Path(folder))
    except OSError as error:
        raise ModelFileError(path, f"cannot be written: {error.strerror or error}") from error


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


def _format(path: Path) -> str:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def _read(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise ModelFileError(path, "not an ONNX model: a model file cannot exceed 2 GB")
        content = path.read_bytes()
    except FileNotFoundError:
        raise ModelFileError(path, "no such file") from None
    except OSError as error:
        raise ModelFileError(path, f"cannot be read: {error.strerror}") from error
    if not content.strip():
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


def _save(model: ir.Model, path: Path, staging: Path) -> None:
    sources = _data_files(model)
    embedded = sum(t.nbytes for t in _tensors(model) if not isinstance(t, ir.ExternalTensor))
    owned: set[Path] = set()  # the data files of the model that is being replaced
    if sources or embedded > _EMBEDDED_BYTES:
        with contextlib.suppress(ModelFileError):
            owned = _data_files(load_model(path))
    staged = staging / path.name
    data = None
    in_place = all(path.parent.samefile(tensor.base_dir or ".") for tensor in external_tensors(model))
    if in_place and sources <= owned and embedded <= _EMBEDDED_BYTES:
        ir.save(model, staged, format=_format(path))
    else:
        # Some other model may depend on any file that is not the replaced model's own.
        names = (f"{path.name}{f'.{n}' if n else ''}.data" for n in itertools.count())
        free = owned - sources
        data = next(p for p in map(path.with_name, names) if not os.path.lexists(p) or p.resolve() in free)
        ir.save(
            model,
            staged,
            format=_format(path),
            external_data=data.name,
            size_threshold_bytes=_SMALLEST_EXTERNAL_BYTES,
            convert_attributes=True,
        )
    if path.exists():
        shutil.copymode(path, staged)
    if data is None or not (staging / data.name).exists() or not (staging / data.name).stat().st_size:
        staged.replace(path)
        return
    previous = staging / f"{data.name}.previous"
    try:
        if data.exists():
            data.replace(previous)
        (staging / data.name).replace(data)
        staged.replace(path)
    except BaseException:
        if staged.exists() and previous.exists():
            previous.replace(data)
        elif staged.exists() and not (staging / data.name).exists():
            data.unlink()
        raise
