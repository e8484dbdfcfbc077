"""``save`` and ``load``: a fitted model as one zip of a JSON manifest and ``.npy`` arrays."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..io.writing import atomic_write
from .decoding import Decoder, UnknownClassError
from .encoding import ARRAY_KINDS, Encoder
from .migrations.format1 import Format1Decoder
from .migrations.format2 import Format2Decoder
from .schemas import ESTIMATORS

FORMAT = "taskwise-model"
VERSION = 3
MAX_BYTES = 2_000_000_000  # of all members, unpacked
MAX_MANIFEST_BYTES = 50_000_000

_DECODERS = {1: Format1Decoder, 2: Format2Decoder, VERSION: Decoder}
_MANIFEST = "manifest.json"
# What zipfile, json, numpy and pandas raise on bytes or values that make no sense to them.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _RefusalError(ValueError):
    """The file is turned down for a reason other than damage."""


def save(model: Any, path: str | os.PathLike[str], *, rows: bool = True) -> None:
    """Write a fitted taskwise estimator to ``path``, for `load` in this or any later release.

    The file takes the place of an older one only once it is complete. Nothing is pickled.
    With ``rows=False`` the training rows are left out: the model predicts as before, and the few
    methods that need them refuse. A drift model then keeps only what forecasting needs.

    Raises
    ------
    ValueError
        If the model is not fitted, or if it is or holds anything that only code could restore,
        such as a function or another library's estimator. The message names that part.
        Or if ``rows=False`` and it predicts from its rows, as an SVR and a model with lags do.
    """
    encoder = Encoder(rows=rows)
    tree, arrays = encoder.node(model, "model"), encoder.arrays
    if type(model) not in ESTIMATORS.values():
        raise ValueError(f"save(model, path) takes an estimator, not a {type(model).__name__}.")
    check_is_fitted(model)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(_array_name(number)), "w", force_zip64=True) as out:
                np.lib.format.write_array(out, array, version=(1, 0), allow_pickle=False)
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"taskwise {version('taskwise')}",
            "arrays": len(arrays),
            "checksum": _checksum(tree, len(arrays), archive),
            "model": tree,
        }
        text = json.dumps(manifest, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        _check_size(archive, "The model")


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote to ``path``. It predicts bit for bit as it did.

    Nothing is unpickled, and nothing that the file names is imported or run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a taskwise model, was written in a newer format, or would
        unpack to more than 2 GB.
    """
    subject = f"'{os.fspath(path)}'"
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(subject)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, subject)
        except _RefusalError as refusal:
            raise ValueError(str(refusal)) from None
        except UnknownClassError as error:
            raise ValueError(
                f"{subject} holds {error}, which this taskwise does not know. If a newer release "
                "wrote the file, upgrade taskwise."
            ) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{subject} is damaged ({error}). Copy it again, or fit and save the model again."
            ) from error


def _read_model(archive: zipfile.ZipFile, subject: str) -> Any:
    if _MANIFEST not in archive.namelist():
        raise _foreign(subject)
    _check_size(archive, subject)
    # Other methods unpack a whole block at once, whatever size the member declares.
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise _foreign(subject)
    manifest = json.loads(_read_member(archive, _MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(subject)
    if manifest["version"] not in _DECODERS:
        raise _RefusalError(
            f"{subject} has format version {int(manifest['version'])}, and this taskwise reads "
            f"versions up to {VERSION}. If a newer release wrote it, upgrade taskwise."
        )
    if manifest["checksum"] != _checksum(manifest["model"], manifest["arrays"], archive):
        raise ValueError("its content does not match its checksum")
    arrays = [_read_array(archive, _array_name(number)) for number in range(manifest["arrays"])]
    model = _DECODERS[manifest["version"]](arrays).value(manifest["model"])
    if type(model) not in ESTIMATORS.values():
        raise _foreign(subject)
    return model


def _foreign(subject: str) -> ValueError:
    return _RefusalError(
        f"{subject} is not a taskwise model file. Those are written by taskwise.save, "
        "and by 'taskwise fit' with --save."
    )


def _check_size(archive: zipfile.ZipFile, subject: str) -> None:
    for size, limit, part in [
        (sum(member.file_size for member in archive.infolist()), MAX_BYTES, "a model file"),
        (archive.getinfo(_MANIFEST).file_size, MAX_MANIFEST_BYTES, "its manifest"),
    ]:
        if size > limit:
            raise _RefusalError(
                f"{subject} is too large: {size:,} bytes unpacked, and the limit for {part} "
                f"is {limit:,}."
            )


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _checksum(tree: Any, n_arrays: int, archive: zipfile.ZipFile) -> str:
    """Tie the manifest to its arrays: zip checks each member, but not that they belong together."""
    sums = [archive.getinfo(_array_name(number)).CRC for number in range(n_arrays)]
    text = json.dumps([tree, sums], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        # With no size given, zipfile would unpack past the size that the member declares.
        return member.read(archive.getinfo(name).file_size + 1)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    member = io.BytesIO(content := _read_member(archive, name))
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    # numpy would allocate whatever the header asks for.
    size = math.prod(shape) * max(dtype.itemsize, 1)
    if dtype.kind not in ARRAY_KINDS or size != len(content) - member.tell():
        raise ValueError(f"{name} is not a plain array of the size that it declares")
    member.seek(0)
    return np.lib.format.read_array(member, allow_pickle=False)
