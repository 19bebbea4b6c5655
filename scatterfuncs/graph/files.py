"""The one loader and the one writer of models: protos and files, binary or text, at any size."""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

from scatterfuncs.graph.editing import QUANTIZATION, values_of
from scatterfuncs.graph.parsing import ModelFileError, check_data, format_of, named_format, read_proto
from scatterfuncs.graph.protos import UndefinedValueError, from_proto, require_definitions, to_proto
from scatterfuncs.graph.tensors import (
    FileTensor,
    SparseTensor,
    Tensor,
    external_tensors,
    graphs_of,
    in_memory,
    is_weight,
    placed,
    stored_bytes,
    tensors_of,
)
from scatterfuncs.graph.termination import clean_termination

__all__ = [
    "ModelFileError",
    "as_binary",
    "external_tensors",
    "fits_in_a_proto",
    "load_model",
    "loadable",
    "read_model",
    "refuse_data_file",
    "save_model",
    "to_proto",
]

# Tensors move to a data file well before the model reaches protobuf's limit of 2 GB.
_EMBEDDED_BYTES = 2**30 + 2**29
# A runtime can map a large tensor into memory only if it starts at a multiple of the page size.
_ALIGNED_BYTES, _ALIGNMENT = 2**20, 2**16
_TEMPORARY = ".scatterfuncs-"
_TRAINING = "model must have no training_info, which an edit would leave out of date; clear that field"


def load_model(path: str | os.PathLike[str], *, read_only: bool = False) -> ir.Model:
    """Read a model in the format that its extension names, binary by default.

    External data is checked to be present, long enough and inside the model's folder, but is not read.
    A model with `training_info` is refused, unless it is `read_only` and so will not be written again.
    """
    proto, folder = read_proto(Path(path)), str(Path(path).absolute().parent)
    if proto.training_info and not read_only:
        raise ModelFileError(path, _TRAINING)

    def locate(tensor: Tensor) -> Tensor:
        if isinstance(tensor, ir.ExternalTensor):
            check_data(path, tensor := FileTensor(tensor, folder))
        return tensor

    try:
        model = from_proto(proto, locate=locate, consume=True)
        require_definitions(model)
    except ModelFileError:
        raise
    except UndefinedValueError as error:
        raise ModelFileError(
            path, f"not a valid ONNX model: nothing defines the value {error.args[0]!r}"
        ) from None
    except ValueError as error:
        raise ModelFileError(path, str(error)) from error
    return model


def read_model(model: object, *, read_only: bool = False) -> ir.Model:
    """`load_model` for a path, and the same for a caller's ModelProto, which is not modified."""
    if isinstance(model, str | os.PathLike):
        return load_model(model, read_only=read_only)
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"model must be an onnx.ModelProto or a path; got {type(model).__name__}")
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError("model must have a graph and an opset; got a ModelProto without")
    if model.training_info and not read_only:
        raise ValueError(_TRAINING)
    read = from_proto(model)
    require_definitions(read)
    return read


def save_model(
    model: ir.Model,
    path: str | os.PathLike[str],
    *,
    external_data: bool | None = None,
    check: Callable[[Path], None] | None = None,
) -> None:
    """Write a model, whole or not at all, in the format that the extension names.

    With `external_data=False` there is one file. With True, and by default if the model has external or lazy tensors
    or is too large for one file, its weights go to a data file: `NAME.data`, or `NAME.1.data` and so on, since no
    existing data file is overwritten or removed. A model that replaces the file it came from goes on using that
    file's data. A link at `path` is replaced.

    `check` is given the finished file under a temporary name. If it raises, nothing is written.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise ModelFileError(path, "cannot be written: not a regular file")
    refuse_data_file(path)
    if format_of(path) == "onnxtxt" and (loss := _lost_in_text(model)):
        raise ModelFileError(path, f"cannot be written: {loss}; use .textproto or .onnx")
    try:
        with (
            clean_termination(),
            tempfile.TemporaryDirectory(dir=path.parent, prefix=_TEMPORARY) as folder,
            contextlib.ExitStack() as undo,
        ):
            staged = Path(folder, path.name)
            data = _stage(model, path, staged, external_data)
            if data is not None and not data.exists():
                data.touch(exist_ok=False)
                undo.callback(data.unlink)
                staged.with_name(data.name).replace(data)
            # Only beside its data files can the model be checked.
            finished = Path(f"{folder}.staged{path.suffix}")
            undo.callback(finished.unlink, missing_ok=True)
            staged.replace(finished)
            if path.exists():
                shutil.copymode(path, finished)
            if check is not None:
                check(finished)
            finished.replace(path)
            undo.pop_all()
    except OSError as error:
        raise ModelFileError(path, f"cannot be written: {error.strerror or error}") from error


def fits_in_a_proto(model: ir.Model) -> bool:
    """Whether the weights, those in data files included, leave room for the rest in one protobuf message."""
    return sum(map(stored_bytes, tensors_of(model))) <= _EMBEDDED_BYTES


@contextlib.contextmanager
def loadable(model: ir.Model) -> Iterator[bytes | str]:
    """What a runtime can load the model from: its bytes, or the path of a temporary file."""
    folders = {os.fspath(tensor.base_dir) for tensor in external_tensors(model)} - {""}
    with clean_termination(), contextlib.ExitStack() as stack:
        source: bytes | str | None = None
        if len(folders) == 1:  # beside its data files, so that they need not be copied
            with contextlib.suppress(OSError, ValueError):
                source = str(stack.enter_context(_temporary(to_proto(model, _as_it_is), folders.pop())))
        if source is None and fits_in_a_proto(model):
            source = to_proto(model).SerializeToString()
        if source is None:
            source = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "model.onnx")
            save_model(model, source)
        yield source


@contextlib.contextmanager
def as_binary(path: Path) -> Iterator[Path]:
    """The file itself, or for a text model a binary copy that finds the same data files."""
    if format_of(path) == "protobuf":
        yield path
        return
    with _temporary(read_proto(path), path.parent if _data_files_at(path) else None) as copy:
        yield copy


@contextlib.contextmanager
def _temporary(proto: onnx.ModelProto, folder: str | Path | None) -> Iterator[Path]:
    with clean_termination():
        handle, name = tempfile.mkstemp(".onnx", _TEMPORARY, folder)
        try:
            with open(handle, "wb") as file:
                file.write(proto.SerializeToString())
            yield Path(name)
        finally:
            os.unlink(name)


def refuse_data_file(path: Path) -> None:
    """Refuse to write a file that holds weights: by its name, or because a model in its folder refers to it."""
    if not path.is_file() or named_format(path):
        return
    models = (other for other in path.parent.iterdir() if named_format(other) and other.is_file())
    if path.name.endswith((".data", ".onnx_data")) or any(
        path.resolve() in _data_files_at(model) for model in models
    ):
        raise ValueError(f"{path} is a model's data file; choose another output")


def _data_files(model: ir.Model) -> set[Path]:
    return {Path(tensor.path).resolve() for tensor in external_tensors(model)}


def _data_files_at(path: Path) -> set[Path]:
    try:
        return _data_files(load_model(path, read_only=True))
    except ModelFileError:
        return set()


def _lost_in_text(model: ir.Model) -> str | None:
    """What ONNX's text syntax would lose, apart from doc strings and metadata."""
    if "1234567" not in onnx.printer.to_text(onnx.parser.parse_graph("g () => () <float x = {1234567}> {}")):
        return "the installed onnx rounds floats to six digits in text"
    parts = {
        "sparse tensors": any(isinstance(tensor, SparseTensor) for tensor in tensors_of(model)),
        "device configurations": model.device_configurations,
        "quantization_annotation": any(
            QUANTIZATION in value.meta for graph in graphs_of(model) for value in values_of(graph)
        ),
    }
    return next((f"ONNX's text syntax has no {name}" for name, found in parts.items() if found), None)


def _as_it_is(tensor: Tensor) -> Tensor:
    return tensor


@contextlib.contextmanager
def _created(path: Path) -> Iterator[BinaryIO]:
    """A new file, whose last byte is on the disk when the block ends. NumPy's `tofile` can fail in silence."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _write_proto(proto: onnx.ModelProto, path: Path) -> None:
    with _created(path) as file:
        file.write(onnx.serialization.registry.get(format_of(path)).serialize_proto(proto))


def _write_data(model: ir.Model, path: Path) -> dict[int, int]:
    """Write the weights, one at a time. Returns the offset of each, by its `id`."""
    offsets: dict[int, int] = {}
    with _created(path) as file:
        for tensor in filter(is_weight, tensors_of(model)):
            if id(tensor) in offsets:
                continue
            if tensor.nbytes >= _ALIGNED_BYTES:
                file.write(bytes(-file.tell() % _ALIGNMENT))
            offsets[id(tensor)] = file.tell()
            if isinstance(tensor, ir.ExternalTensor):
                tensor.tofile(file)
            elif isinstance(tensor, ir.Tensor) and tensor.dtype.bitwidth >= 8:
                array = np.ascontiguousarray(tensor.numpy(), tensor.dtype.numpy().newbyteorder("<"))
                file.write(array.reshape(-1).view(np.uint8).data)  # without a copy
            else:
                file.write(tensor.tobytes())
    return offsets


def _stage(model: ir.Model, path: Path, staged: Path, external_data: bool | None) -> Path | None:
    """Write the model to `staged`, and any data file beside it. Returns where that data file belongs."""
    if external_data is False:
        _write_proto(to_proto(model), staged)
        return None
    sources = _data_files(model)
    held = [tensor for tensor in tensors_of(model) if not isinstance(tensor, ir.ExternalTensor)]
    fits = sum(map(stored_bytes, held)) <= _EMBEDDED_BYTES and ir.LazyTensor not in map(type, held)
    same_folder = all(path.parent.samefile(tensor.base_dir or ".") for tensor in external_tensors(model))
    if fits and same_folder and not external_data and (not sources or sources <= _data_files_at(path)):
        _write_proto(to_proto(model, _as_it_is), staged)
        return None

    def candidate(number: int) -> Path:
        return path.with_name(f"{path.name}{f'.{number}' if number else ''}.data")

    taken = list(itertools.takewhile(os.path.lexists, map(candidate, itertools.count())))
    written = staged.with_name(f"{path.name}.data")
    offsets = _write_data(model, written)
    # A command that is run again finds its own data, and must not fill the disk with copies.
    plain = (d for d in taken if not d.is_symlink() and d.stat().st_nlink == 1 and d.resolve() not in sources)
    data = next((d for d in plain if filecmp.cmp(d, written, shallow=False)), candidate(len(taken)))
    written.rename(staged.with_name(data.name))

    def place(tensor: Tensor) -> Tensor:
        return placed(tensor, data.name, offsets[id(tensor)]) if id(tensor) in offsets else in_memory(tensor)

    _write_proto(to_proto(model, place), staged)
    return data if offsets else None
