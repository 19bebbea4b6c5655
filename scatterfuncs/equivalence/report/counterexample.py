"""Inputs on which two graphs give different outputs, and their file."""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from scatterfuncs.graph.files import refuse_data_file


class Counterexample(dict[str, Any]):
    """Arrays by the names of `a`'s inputs: feeds for a runtime, or `inputs` for `compare`.

    It is a `dict`, and is found at `Report.counterexample`.

    Example:
        >>> list(sf.Counterexample(x=np.zeros(2)))
        ['x']
    """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz archive to exactly `path`. `numpy.load` reads it too.

        Args:
            path: The file to write. No extension is added.

        Example:
            >>> sf.Counterexample(x=np.zeros(2)).save("inputs.npz")
            >>> np.load("inputs.npz")["x"].tolist()
            [0.0, 0.0]
        """
        refuse_data_file(Path(path))
        arrays: dict[str, np.ndarray] = {}

        def store(member: str, value: Any) -> Any:
            if isinstance(value, list):
                return [store(f"{member}[{i}]", item) for i, item in enumerate(value)]
            if value is None:
                return None
            while member in arrays:
                member += "'"
            # An .npy file can name only NumPy's own types. float32 holds all the others exactly.
            foreign = hasattr(ml_dtypes, value.dtype.name)
            arrays[member] = value.astype(
                str if value.dtype == object else np.float32 if foreign else value.dtype
            )
            return {"member": member, "dtype": value.dtype.name}

        layout = {name: store(name, value) for name, value in self.items()}
        plain = all(name in arrays and arrays[name].dtype == value.dtype for name, value in self.items())
        comment = b"" if plain else json.dumps(layout).encode()
        if len(comment) > zipfile.ZIP_MAX_COMMENT:
            raise ValueError(f"a counterexample of {len(arrays):,} arrays of such types cannot be saved")
        with zipfile.ZipFile(path, "w") as archive:
            archive.comment = comment
            for member, array in arrays.items():
                with archive.open(f"{member}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Counterexample:
        """Read what `save` or `numpy.savez` wrote.

        Args:
            path: An .npz archive of arrays by input name.

        Example:
            >>> np.savez("inputs.npz", x=[1, 2])
            >>> sf.Counterexample.load("inputs.npz")["x"].tolist()
            [1, 2]
        """
        try:
            with zipfile.ZipFile(path) as archive:
                arrays = {
                    member.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(member), allow_pickle=False
                    )
                    for member in archive.namelist()
                }

                def restore(entry: Any) -> Any:
                    if isinstance(entry, list):
                        return list(map(restore, entry))
                    return entry and arrays[entry["member"]].astype(entry["dtype"])

                if not archive.comment:
                    return cls(arrays)
                return cls({name: restore(entry) for name, entry in json.loads(archive.comment).items()})
        except (zipfile.BadZipFile, ValueError, KeyError) as error:
            raise ValueError(f"{os.fspath(path)} must be an .npz archive of arrays; got: {error}") from error
