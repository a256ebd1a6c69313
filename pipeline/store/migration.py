"""Bring what a file of format 1 holds up to today's records."""

from msgspec import structs

from pipeline.core.records import CaseRecord, GoldenCase, Header, Owner

# No user's operator could take one of these names then, and no other name was ours.
_LIBRARY = ("cgemv_batched", "fft_c2c", "cast_matmul", "grouped_matmul_add", "lightning_indexer")


def header_from_version_1(header: Header) -> Header:
    versions = dict(header.provenance.versions)
    ignore_limits = bool(versions.pop("--ignore-limits", None))
    imported = header.provenance.device.endswith("as stated at import")
    made = structs.replace(header.provenance, versions=versions, ignore_limits=ignore_limits, imported=imported)
    return structs.replace(header, provenance=made)


def record_from_version_1(record: CaseRecord) -> CaseRecord:
    if isinstance(record, GoldenCase):
        return structs.replace(record, owner=_owner(record), may_change=_scratch(record))
    return structs.replace(record, cause="not_run") if record.reason.startswith("not run: ") else record


def _owner(case: GoldenCase) -> Owner:
    if case.call:
        return "api" if "api" in case.call else "none"
    return "library" if case.op in _LIBRARY else "user"


def _scratch(case: GoldenCase) -> tuple[str, ...]:
    if case.op == "fft_c2c" and not case.call:  # `exec` knew this rule by itself
        _, length, *further = case.params["shape"]
        return ("x",) if not further and length >= 32768 and length.bit_count() == 1 else ()
    return tuple(case.call.get("may_change", ()))
