"""Parse a model file, binary or text, and say in one line what is wrong with it or its data files."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf import json_format, message, text_format  # type: ignore[import-untyped]

from scatterfuncs.graph.size import TOO_DEEP
from scatterfuncs.limits import MAX_PROTO_BYTES

_TEXT_HINT = "a text model must end in .onnxtxt, .textproto or .json"


class ModelFileError(ValueError):
    """A model file cannot be read or written. The message is one line that names the file and the cause."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return " ".join(f"{os.fspath(path)}: {cause}".splitlines())


def named_format(path: Path) -> str | None:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())


def format_of(path: Path) -> str:
    return named_format(path) or "protobuf"


def read_proto(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MAX_PROTO_BYTES:
            raise ModelFileError(path, "not an ONNX model: a model file cannot exceed 2 GB")
        content = path.read_bytes()
    except FileNotFoundError:
        raise ModelFileError(path, "no such file") from None
    except OSError as error:
        raise ModelFileError(path, f"cannot be read: {error.strerror}") from error
    if not content or content.isspace():
        raise ModelFileError(path, "the file is empty")
    if format_of(path) == "protobuf":
        # Every writer starts with field 1, the IR version.
        truncated = "the model is truncated or damaged"
        cause = truncated if content.startswith(b"\x08") else f"not an ONNX model ({_TEXT_HINT})"
        try:
            proto = onnx.load_model_from_string(content)
        except message.DecodeError as error:
            raise ModelFileError(path, TOO_DEEP if "MaxDepth" in str(error) else cause) from error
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
            return onnx.load_model_from_string(text, format_of(path))
    except (onnx.parser.ParseError, text_format.ParseError, json_format.ParseError, ValueError) as error:
        detail = error.args[0]
        lines = (detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)).splitlines()
        # The lines in between quote the file, at any length.
        summary = " ".join(line[:160] for line in dict.fromkeys((lines[0], lines[-1])))
        raise ModelFileError(path, f"not an ONNX text model, or a truncated one: {summary}") from error


def check_data(path: str | os.PathLike[str], tensor: ir.ExternalTensor) -> None:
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
