import os
import sys
import zipfile
from textwrap import dedent

import pytest

from pipeline.runtime.neighbours import neighbours
from pipeline.runtime.user_code import load


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        return path

    return write


def called(path):
    file = load(path)
    with file.entered():
        return file.module.run(), file.reads()


def test_an_import_inside_a_function_gets_the_own_sibling_without_being_entered(write):
    modules, path = [], list(sys.path)
    for number in range(2):
        write(f"{number}/utils/__init__.py", "from .inner import VALUE")
        write(f"{number}/utils/inner.py", f"VALUE = {number}")
        modules.append(load(write(f"{number}/main.py", "def run():\n    import utils\n    return utils.VALUE")).module)
    assert [module.run() for module in modules * 2] == [0, 1, 0, 1]
    assert sys.path == path and "utils" not in sys.modules


def test_two_files_share_a_sibling_but_not_what_they_add_to_the_path(write):
    write("common.py")
    code = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/{}')\nimport common, far"
    first, second = (
        write(f"{name}/far.py", f"NAME = {name!r}") and load(write(f"{name}.py", code.format(name))) for name in "ab"
    )
    assert first.module.common is second.module.common
    assert (first.module.far.NAME, second.module.far.NAME) == ("a", "b")
    assert "common.py" in {path.name for path in second.reads().files()}


@pytest.mark.parametrize("folder", [".", "on_path"])
def test_bytecode_is_neither_read_nor_written(write, tmp_path, monkeypatch, folder):
    import py_compile

    module = write(f"{folder}/quickly_edited.py", "VALUE = 1")
    py_compile.compile(module, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(f"{folder}/quickly_edited.py", "VALUE = 2")
    monkeypatch.syspath_prepend(tmp_path / "on_path")
    assert load(write("main.py", "from quickly_edited import VALUE")).module.VALUE == 2
    assert len(list(tmp_path.rglob("*.pyc"))) == 1
    sys.modules.pop("quickly_edited", None)


def test_a_file_is_executed_again_only_after_what_it_read_has_changed(write):
    write("scale.txt", "1")
    main = write("main.py", "import pathlib\nSCALE = pathlib.Path(__file__).with_name('scale.txt').read_text()")
    assert load(main) is load(main)
    write("scale.txt", "22")
    assert load(main).module.SCALE == "22"


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("open(HERE / 'data.txt').read()", "data.txt"),
        ("numpy.fromfile(HERE / 'data.txt', 'u1')", "data.txt"),
        ("list(ThreadPoolExecutor().map(Path.read_text, [HERE / 'data.txt']))", "data.txt"),
        ("(HERE / 'new.txt').exists()", "new.txt"),
        ("os.path.isfile(HERE / 'new.txt')", "new.txt"),
        ("list(HERE.glob('*.txt'))", "new.txt"),
        ("importlib.util.find_spec('optional_part')", "optional_part.py"),
        ("importlib.import_module('sib' + 'ling')", "sibling.py"),
        ("by_path(HERE / 'sibling.py')", "sibling.py"),
        ("by_path(HERE / 'reader.py')", "data.txt"),
        ("runpy.run_path(str(HERE / 'sibling.py'))", "sibling.py"),
        ("pkgutil.get_data('sibling', 'data.txt')", "data.txt"),
        ("os.environ.get('GOLDEN_TEST_SCALE')", "$"),
        ("os.getenv('GOLDEN_TEST_SCALE', '1')", "$"),
        ("dict(os.environ)", "$"),
    ],
)
def test_a_change_to_what_was_read_is_seen_and_no_other(write, monkeypatch, expression, change):
    write("data.txt", "1"), write("sibling.py"), write("unread.py")
    write("reader.py", "open(__file__.replace('reader.py', 'data.txt')).close()")
    code = f"""
        import importlib.util, os, numpy, pkgutil, runpy
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        HERE = Path(__file__).parent
        def by_path(path):
            spec = importlib.util.spec_from_file_location("by_path", path)
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
        def run(): return {expression}
    """
    _, reads = called(write("main.py", code))
    write("unread.py", "# edited")
    assert reads.complete and not reads.changed()
    monkeypatch.setenv("GOLDEN_TEST_SCALE", "2") if change == "$" else write(change, "22")
    assert reads.changed()


@pytest.mark.parametrize(
    "expression",
    [
        "subprocess.run(['true'])",
        "os.system('true')",
        "open('/dev/urandom', 'rb').close()",
        "ctypes.CDLL('libm.so.6')",
        "import h5py",
    ],
)
def test_what_cannot_be_watched_is_said(write, expression):
    assert not called(write("main.py", f"import ctypes, os, subprocess\ndef run(): {expression}"))[1].complete


def test_a_module_in_a_zip_file_cannot_be_watched(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("zipped.py", "")
    reads = load(write("main.py", f"import sys\nsys.path.append({archive.filename!r})\nimport zipped")).reads()
    assert not reads.complete and tmp_path / "code.zip" in reads.files()


def test_a_link_that_leads_elsewhere_is_seen(write, tmp_path):
    (link := tmp_path / "link").symlink_to(write("one/data.txt").parent)
    code = f"import pathlib\ndef run(): pathlib.Path({str(link)!r}, 'data.txt').resolve().read_text()"
    _, reads = called(write("main.py", code))
    link.unlink()
    link.symlink_to(write("two/data.txt").parent)
    assert reads.changed()


def test_our_own_reads_are_not_the_users(write):
    file = load(write("main.py"))
    with file.entered():
        os.getenv("HOME"), write("other.txt").read_text()
    assert list(file.reads()) == [("file", str(file.source))]


def test_neighbours_are_followed_through_added_folders(write):
    needed = [write("main.py", "import far\nadd('_shared')"), write("_shared/far.py", "import near\nopen('table.npy')")]
    needed += [write("_shared/table.npy"), write("near.py")]
    write("unused.py")
    assert set(neighbours(needed[0])) == set(needed)
