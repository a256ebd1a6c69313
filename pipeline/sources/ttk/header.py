"""The names of TTK's columns, and what to make of any other."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from pipeline.core.errors import FieldError

KEYS = ("op_name", "api_name")
SHAPES = ("input_shapes", "tensor_view_shapes")
ATTRIBUTES = ("attributes", *(f"attributes{i}" for i in range(1, 10)))
NOTES = ("network_name", "remark", "dump_file_prefix")  # they change no case
_SIDE = ("shapes", "dtypes", "formats", "ori_shapes", "ori_formats")
_SHARED = (
    *("testcase_name", "priority", "is_enabled", "soc_series", *NOTES),
    *("input_data_ranges", "precision_tolerances", "absolute_precision", "output_dtypes", *ATTRIBUTES),
    "allow_trivial",  # ours, as in suites
    "manual_xpu_binaries",  # TTK's baseline; ours is `compare --baseline`
    *("input_ori_dtypes", "const_input_indexes"),  # in real files, though TTK ignores them
)
_TENSORS = (
    *("api_name", "output_tensor_indexes", "tensor_dtypes", "tensor_formats", "manual_tensor_binaries"),
    *("tensor_view_shapes", "tensor_storage_shapes", "tensor_view_strides", "tensor_view_offsets"),
)
BY_KIND = {
    "kernel": (
        *(*_SHARED, "op_name", "output_inplace_indexes", "output_shape_unknown_indexes"),
        *("manual_input_binaries", "manual_golden_binaries"),
        *(f"{side}_{column}" for side in ("input", "output") for column in _SIDE),
    ),
    "e2e": (*_SHARED, *_TENSORS, "golden_api"),
    "aclnn": (*_SHARED, *_TENSORS, "golden_api", "output_inplace_indexes", "scalar_dtypes", "scalar_data_ranges"),
}
_UNSUPPORTED = ("batch_seed", "batch_axis", "batch_slice_info", "device_ids", "tensor_list_distribution")
KNOWN = frozenset(_UNSUPPORTED).union(*BY_KIND.values())

_OLDER = {
    "stc_inputs": "input_shapes",
    "stc_outputs": "output_shapes",
    "stc_input_dtypes": "input_dtypes",
    "stc_input_formats": "input_formats",
    "stc_ori_inputs": "input_ori_shapes",
    "stc_ori_outputs": "output_ori_shapes",
    "stc_input_ori_formats": "input_ori_formats",
    "other_compilation_params": "attributes",
    "other_runtime_params": "attributes",
}
# What people call the optional columns, whose loss no other check would notice
_NICKNAMES = {
    "attributes": r"(op_)?(attrs?|attribs?|params?|parameters|kwargs)|属性|参数",
    "input_data_ranges": r"(input_)?(data_|value_)?ranges?|(数据|取值)范围",
    "is_enabled": r"enabled?|(是否)?(启用|使能)",
    "precision_tolerances": r"(precision_)?tolerances?|rtol",
    "absolute_precision": r"atol",
    "soc_series": r"soc_versions?|chips?",
}
_TTK_OWN = re.compile(r"(dyn|cst|bin)_\w+")  # results, and dynamic shapes for the compiler
_BY_LETTERS = {name.replace("_", ""): name for name in (*KNOWN, *_OLDER)}
_LONGEST = 200  # a longer cell is no header's


def column_name(cell: str) -> str:
    """Letter case, separators and a gloss, as in `attributes（属性）`, make no difference."""
    text = unicodedata.normalize("NFKC", cell[:_LONGEST]).lower()
    parts = (re.sub(r"[ _-]", "", part) for part in re.findall(r"[a-z0-9 _-]+", text))
    return next((_BY_LETTERS[part] for part in parts if part in _BY_LETTERS), re.sub(r"[\s-]+", "_", text))


def header_of(cells: Sequence[str]) -> tuple[str, ...] | None:
    """The columns, if this line is a header. A legend has `op_name` too, but no other column beside it."""
    if not any(len(cell) < _LONGEST and re.search("(?i)(op|api)[ _-]?name", cell) for cell in cells):
        return None
    columns = tuple(map(column_name, cells))
    named = KNOWN.intersection(columns)
    return columns if named.intersection(KEYS) and named.difference(KEYS) else None


def unread_columns(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Real files carry columns of their own. One that stands for an absent column of TTK's raises `FieldError`."""
    for column in KNOWN.intersection(columns):
        if columns.count(column) > 1:
            raise FieldError(column, "the column is there twice")
    absent = KNOWN.difference(columns, NOTES)
    if older := [f"{name} is now {_OLDER[name]}" for name in columns if _OLDER.get(name) in absent]:
        raise FieldError("header", f"these columns are of an older TTK: {', '.join(older)}")
    unread = []
    for column in dict.fromkeys(columns):
        if column not in KNOWN and not _TTK_OWN.fullmatch(column):
            cells = [row[column] for row in rows if column in row]
            if cells and (meant := _meant(column, cells, absent)):
                raise FieldError(column, f"unknown column; did you mean {meant!r}? If not, give it another name")
            unread += [column] * bool(cells)
    if absent.issuperset(SHAPES):
        raise FieldError("header", f"there is no column {' or '.join(SHAPES)}")
    return unread


def _meant(column: str, cells: Sequence[str], absent: Collection[str]) -> str | None:
    if "attributes" in absent and all(cell.startswith("{") for cell in cells) and set(cells) != {"{}"}:
        return "attributes"
    nicknamed = (name for name, pattern in _NICKNAMES.items() if name in absent and re.fullmatch(pattern, column))
    return next(nicknamed, None) or next(iter(get_close_matches(column, absent, n=1, cutoff=0.88)), None)
