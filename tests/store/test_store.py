import errno
import fcntl
import math
import os
import subprocess
import sys
from contextlib import suppress

import h5py
import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.boxes import boxes
from pipeline.core.dtypes import DTYPES
from pipeline.core.errors import GoldenError
from pipeline.core.params import Params
from pipeline.core.provenance import provenance
from pipeline.core.records import Header, Plan
from pipeline.core.tensors import Tensor, View
from pipeline.store import GOLDEN, OUTPUTS, DamagedFile, Reader, Writer, set_aside
from pipeline.store.layout import hdf5_type
from tests.core.build import case, outcome, output, write_golden, write_outputs

Y = output(np.arange(6.0).reshape(2, 3))
shapes = st.lists(st.integers(0, 5), max_size=4).map(tuple)
plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=6,
)


def noise(dtype, shape, seed=0):
    data = np.random.default_rng(seed).integers(0, 256, math.prod(shape) * dtype.itemsize, np.uint8)
    return Tensor.from_bits(data.view(dtype.storage).reshape(shape + (2,) * dtype.paired), dtype)


def header(*ids):
    return Header(provenance=provenance(), plan=Plan(cases=ids))


@settings(max_examples=40)
@given(st.sampled_from(list(DTYPES.values())), shapes, st.text(min_size=1), plain)
def test_any_tensor_id_and_parameter_survives(tmp_path_factory, dtype, shape, name, value):
    tensor = noise(dtype, shape)
    written = case(Y, id=name, params=Params({"p": value}), inputs={"b": [None, tensor], "a": None, "none": []})
    with Reader(write_golden(tmp_path_factory.mktemp("f") / "g.h5", [written]), GOLDEN) as reader:
        read = reader.cases[name]
        assert repr(read.params["p"]) == repr(value)
        assert list(read.inputs) == ["b", "a", "none"]
        absent, back = read.inputs["b"]
        assert (absent, read.inputs["a"], read.inputs["none"]) == (None, None, [])
        assert (back.dtype, back.shape, back.bits().tobytes()) == (dtype, shape, tensor.bits().tobytes())
        assert read.inputs_digest() == written.inputs_digest()


@pytest.mark.parametrize("compress", [False, True])
def test_every_bit_pattern_survives_and_plain_h5py_reads_it(tmp_path, compress):
    inputs = {name: noise(dtype, (37, 5, 211)) for name, dtype in DTYPES.items()}
    inputs |= {f"all_{name}": Tensor.from_bits(np.arange(65536, dtype="u2"), name) for name in ("float16", "bfloat16")}
    path = write_golden(tmp_path / "g.h5", [case(Y, id="a/b%", inputs=inputs), case(Y, id=".")], compress=compress)
    with Reader(path, GOLDEN) as reader:
        for name, tensor in inputs.items():
            assert reader.cases["a/b%"].inputs[name].bits().tobytes() == tensor.bits().tobytes()
    with h5py.File(path) as file:
        assert (file.attrs["kind"], file.attrs["format_version"]) == (b"golden", 2)
        assert set(file["cases"]) == {"a%2Fb%25", "%2E"}
        for name, tensor in inputs.items():
            dataset = file["cases/a%2Fb%25/inputs"][name]
            assert dataset.attrs["dtype"].decode() == tensor.dtype.name
            assert dataset[()].tobytes() == tensor.bits().tobytes()
            assert dataset.compression == ("gzip" if compress else None)


def test_the_index_serves_only_while_no_other_program_has_changed_the_file(tmp_path, monkeypatch):
    cases = [case(Y, id=name, inputs={"x": noise(DTYPES["int16"], (size,))}) for name, size in (("a", 9), ("b", 0))]
    path, asked = write_golden(tmp_path / "g.h5", cases), []
    locate = Reader._locate
    monkeypatch.setattr(Reader, "_locate", lambda *args: asked.append(args) or locate(*args))

    def read(path):
        asked.clear()
        with Reader(path, GOLDEN) as reader:
            assert all(reader.cases[c.id].inputs["x"].bits().tobytes() == c.inputs["x"].bits().tobytes() for c in cases)
        return "HDF5" if asked else "index"

    assert read(path) == "index"
    with h5py.File(path) as source, h5py.File(tmp_path / "repacked.h5", "w") as repacked:
        repacked.attrs.update(source.attrs)
        for name in source:
            source.copy(name, repacked)
    assert read(tmp_path / "repacked.h5") == "HDF5"
    with h5py.File(path, "r+") as file:
        file["spare"] = file["cases/a/inputs/x"]  # so that the old bytes stay where the index says
        del file["cases/a/inputs/x"]
        file["cases/a/inputs/x"] = np.zeros(9, "i2")
    with pytest.raises(DamagedFile, match="does not match its digest"):
        read(path)


@settings(max_examples=150)
@given(st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path_factory, data):
    if not (path := tmp_path_factory.getbasetemp() / "intact.h5").exists():
        write_golden(path, [case(Y)])
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (changed := path.with_name("changed.h5")).write_bytes(content)
    with suppress(GoldenError), Reader(changed, GOLDEN) as reader:
        assert reader.cases["c"].outputs["y"].expected.values().tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_view_keeps_its_storage(tmp_path):
    view = Tensor.from_bits(np.arange(12, dtype="i4"), "int32", View((2, 2), (1, 4), 3))
    with Reader(write_golden(tmp_path / "g.h5", [case(Y, inputs={"x": view})]), GOLDEN) as reader:
        assert reader.cases["c"].inputs["x"].values().tolist() == [[3, 7], [4, 8]]
        assert reader.cases["c"].inputs["x"].storage().tolist() == list(range(12))


def test_the_digest_is_a_hash_of_block_hashes():
    tensor = noise(DTYPES["uint8"], (9 * 2**20 + 5,))
    data = tensor.bits().tobytes()
    blocks = b"".join(xxhash.xxh3_128_digest(data[at : at + 2**20]) for at in range(0, len(data), 2**20))
    assert tensor.data.digest == xxhash.xxh3_128_hexdigest(blocks)


@pytest.mark.parametrize("step", [1000, 2**17, 2**20 + 8])
@pytest.mark.parametrize("damaged_at", [0, 2**20, 3 * 2**20 + 6])
def test_streaming_checks_every_block(tmp_path, step, damaged_at):
    path = write_golden(tmp_path / "g.h5", [case(Y, inputs={"x": noise(DTYPES["uint8"], (3 * 2**20 + 7,))})])

    def stream_part():
        with Reader(path, GOLDEN) as reader:
            x = reader.cases["c"].inputs["x"]
            assert sum(piece.size for piece in x.stream(5, x.size, step)) == x.size - 5
            x.data.verify()

    stream_part()
    with h5py.File(path, "r+") as file:
        file["cases/c/inputs/x"][damaged_at] ^= 1
    with pytest.raises(DamagedFile, match="cases/c/inputs/x does not match"):
        stream_part()


@given(shapes, st.data())
def test_boxes_cover_a_flat_range_in_order(shape, data):
    size = math.prod(shape)
    start = data.draw(st.integers(0, size))
    stop = data.draw(st.integers(start, size))
    positions = np.arange(size).reshape(shape)
    assert [at for box in boxes(shape, start, stop) for at in np.ravel(positions[box])] == list(range(start, stop))


def test_an_unfinished_run_keeps_the_earlier_file_and_its_own_cases(tmp_path):
    path = write_golden(tmp_path / "g.h5", [case(Y, id="old")])
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), Writer(path, GOLDEN) as writer:
        writer.begin(header("a", "b", "c"))
        writer.add(case(Y, id="a"))
        writer.add(case(Y, id="b"))
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    [journal] = (tmp_path / "g.h5.partial").glob("*.journal")
    os.truncate(journal, journal.stat().st_size - 3)

    with Writer(path, GOLDEN) as writer:
        [run] = writer.interrupted()
        assert list(run.cases) == ["a"]
        writer.begin(header("a"))
        writer.add(run.cases["a"])
        writer.commit()
    assert [entry.name for entry in tmp_path.iterdir()] == ["g.h5"]
    with Reader(path, GOLDEN) as reader:
        assert reader.cases["a"].outputs["y"].expected.values().tolist() == [[0, 1, 2], [3, 4, 5]]


FULL_DISK = """
import resource, signal, sys, numpy as np
from pipeline.core.errors import GoldenError
from tests.core.build import *
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in map(int, sys.argv[2:]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        write_golden(sys.argv[1], [case(output(np.ones(20000)), id=f"c{i}") for i in range(20)], compress=limit % 2)
    except GoldenError as error:
        print(error)
"""


def test_a_full_disk_is_one_line_and_loses_nothing(tmp_path, pytestconfig):
    path = write_golden(tmp_path / "g.h5", [case(Y)])
    needed = write_golden(tmp_path / "whole.h5", [case(output(np.ones(20000)), id=f"c{i}") for i in range(20)]).stat()
    before, limits = path.read_bytes(), [str(int(needed.st_size * part)) for part in (0, 0.001, 0.02, 0.3, 0.9, 0.999)]
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, path, *limits], capture_output=True, text=True, cwd=pytestconfig.rootpath
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [f"cannot write {path}: File too large"] * len(limits)
    assert path.read_bytes() == before


def test_a_second_writer_is_refused(tmp_path):
    with Writer(tmp_path / "g.h5", GOLDEN), pytest.raises(GoldenError, match="another command is writing"):
        write_golden(tmp_path / "g.h5", [case(Y)])
    assert not list(tmp_path.iterdir())


def test_a_file_system_without_locks(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    path = write_golden(tmp_path / "g.h5", [case(Y)])
    monkeypatch.undo()
    with path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)  # a reader that asked for a lock would now fail
        with Reader(path, GOLDEN) as reader:
            assert list(reader.cases) == ["c"]


def test_files_that_must_not_be_replaced(tmp_path):
    golden = write_golden(tmp_path / "g.h5", [case(Y)])
    (notes := tmp_path / "notes.txt").write_text("keep")
    (alias := tmp_path / "alias.h5").symlink_to(golden)
    before = golden.read_bytes()
    for path, kind, reading, message in [
        (golden, OUTPUTS, [], "a golden file, with an outputs file"),
        (alias, GOLDEN, [golden], "also an input"),
        (notes, GOLDEN, [], "not an HDF5 file; refusing"),
        (tmp_path, GOLDEN, [], "not a file"),
    ]:
        with pytest.raises(GoldenError, match=message), Writer(path, kind, reading=reading):
            pass
    assert (golden.read_bytes(), notes.read_text()) == (before, "keep")


def test_moving_aside_never_overwrites_a_file_of_another_kind(tmp_path):
    path = write_outputs(tmp_path / "o.h5", [outcome(case(Y))])
    write_golden(tmp_path / "o.h5.prev", [case(Y)])
    before = path.read_bytes(), (tmp_path / "o.h5.prev").read_bytes()
    set_aside(path)
    assert ((tmp_path / "o.h5.prev.2").read_bytes(), (tmp_path / "o.h5.prev").read_bytes()) == before


@pytest.mark.parametrize("compress", [False, True])
def test_the_complex_type_on_disk_does_not_follow_h5pys_settings(tmp_path, compress):
    inputs = {name: noise(DTYPES[name], (70, 90)) for name in ("complex64", "complex128", "bool")}
    usual = write_golden(tmp_path / "usual.h5", [case(Y, inputs=inputs)], compress=compress)
    config = h5py.get_config()
    names, config.complex_names = config.complex_names, ("real", "imag")
    hdf5_type.cache_clear()
    try:
        for path in (usual, write_golden(tmp_path / "odd.h5", [case(Y, inputs=inputs)], compress=compress)):
            with Reader(path, GOLDEN) as reader:
                assert all(
                    reader.cases["c"].inputs[n].bits().tobytes() == t.bits().tobytes() for n, t in inputs.items()
                )
    finally:
        config.complex_names = names
    with h5py.File(tmp_path / "odd.h5") as file:
        assert {name: dataset.dtype.name for name, dataset in file["cases/c/inputs"].items()} == {n: n for n in inputs}
