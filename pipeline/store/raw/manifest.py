"""What an export holds, and under which names."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.judges import Output, Unjudged
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor, View, flatten
from pipeline.store.raw.files import Format, file_bytes, file_shape

MANIFEST = "manifest.json"


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One tensor's file, relative to the export's folder."""

    name: str
    file: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int  # without any .npy header
    digest: str = ""  # of the tensors that the export wrote
    view: View | None = None
    overwrites: str | None = None
    format: str = ""  # FRACTAL_NZ, or none for row-major
    storage_shape: tuple[int, ...] | None = None  # of the file, if it has a `format`

    def __post_init__(self) -> None:
        path = PurePosixPath(self.file)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{self.file} lies outside the folder")


class CaseEntry(Struct, frozen=True, kw_only=True):
    id: str
    op: str
    folder: str
    params: dict[str, Any]
    call: dict[str, Any]
    products: tuple[str, ...]
    arguments: list[str]  # the inputs in order, absent ones too
    inputs: list[Entry]
    outputs: list[Entry]
    inputs_digest: str


class Manifest(Struct, frozen=True, kw_only=True):
    kind: Literal["npu-golden export"]
    format_version: Literal[1]
    golden: str
    format: Format
    finished_ns: int | None  # by the file system's clock; None while the export is being written
    cases: list[CaseEntry]


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    try:
        return msgspec.json.decode(path.read_bytes(), type=Manifest) if path.exists() else None
    except msgspec.DecodeError as error:
        raise GoldenError(f"{path} is not the manifest of an export, or is damaged: {error}") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / MANIFEST) as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")


def describe_case(case: GoldenCase, folder: str, format: Format) -> CaseEntry:
    def entries(side: str, tensors: dict[str, Any]) -> list[Entry]:
        stems = safe_names(tensors)
        return [entry(name, f"{side}/{stems[name]}.{format}", tensor) for name, tensor in tensors.items()]

    def entry(name: str, file: str, tensor: Tensor | Output) -> Entry:
        details: dict[str, Any] = (
            {"digest": tensor.data.digest, "view": tensor.view}
            if isinstance(tensor, Tensor)
            else {"overwrites": tensor.overwrites}
        )
        held = tensor if isinstance(tensor, Tensor) else inputs.get(tensor.overwrites or "")
        layout = held.format if held else ""
        return Entry(
            name=name,
            file=str(PurePosixPath(folder, file)),
            dtype=tensor.dtype.name,
            shape=tensor.shape,
            bytes=file_bytes(tensor.dtype, tensor.shape, format, layout),
            format=layout,
            storage_shape=file_shape(tensor.dtype, tensor.shape, format, layout) if layout else None,
            **details,
        )

    inputs = flatten(case.inputs)
    judged = {name: output for name, output in case.outputs.items() if not isinstance(output.judge, Unjudged)}
    return CaseEntry(
        id=case.id,
        op=case.op,
        folder=folder,
        params=case.params.to_json(),
        call=case.call.to_json(),
        products=case.products,
        arguments=list(case.inputs),
        inputs=entries("input", inputs),
        outputs=entries("output", judged),
        inputs_digest=case.inputs_digest(),
    )


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """File names that stay inside their folder, need no quotes, and differ even where letter case does not count."""
    plain = {name: re.sub(r"/(?=\d+$)", ".", name) for name in names}  # `x/0`, a member of a list
    uses = Counter(text.lower() for text in (MANIFEST, *plain.values()))

    def safe(name: str, text: str) -> str:
        if uses[text.lower()] == 1 and re.fullmatch(r"\w[\w.=+-]{0,119}(?<!\.)", text, re.ASCII):
            return text
        stem = re.sub(r"[^\w=+]+", "_", text, flags=re.ASCII)[:100]
        return f"{stem}@{hashlib.sha256(name.encode()).hexdigest()[:12]}"

    return {name: safe(name, text) for name, text in plain.items()}
