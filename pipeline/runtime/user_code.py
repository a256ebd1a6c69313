"""Load a user's Python file: an operator, kernels or a TTK plugin.

Each file sees its own siblings, though many are called `utils.py`: they are in `sys.modules`, and its folder is on
`sys.path`, only while it is entered. Its `import` statements enter it by themselves, whenever they run.
"""

import builtins
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.runtime import loaders
from pipeline.runtime.reads import IMPORTER, USERS, Reads, answer, asked_by_user, is_installed, outer_paths

_PREFIX = "npu_golden_plugin_"
_files: dict[Path | str, "UserFile"] = {}
_entered: list["UserFile"] = []
_using: list[dict["UserFile", None]] = []
_left_imported: dict[str, "UserFile"] = {}  # users' modules from the usual path, which any later file may use


def load(source: Path | str) -> "UserFile":
    """Execute a file, unless this process has and all that it read then is unchanged. Text names a package's module."""
    source = source.resolve() if isinstance(source, Path) else source
    if source not in _files or _files[source].is_stale():
        _files.pop(source, None)
        _files[source] = UserFile(source)
    file = _files[source]
    sys.modules[file.module.__name__] = file.module
    for used in _using:
        used[file] = None
    return file


@contextmanager
def recording() -> Iterator[Reads]:
    """Yields what the files that the block asks `load` for have read, once it ends.

    The code that it loads counts function by function, so that an edit to one that never ran changes nothing.
    """
    reads = Reads()
    _using.append({})
    try:
        yield reads
    finally:
        for file in _using.pop():
            reads.update(file.reads())


def home(member: object) -> "UserFile | None":
    """The file that brought in a class or a function, if it is a user's."""
    module = sys.modules.get(getattr(member, "__module__", ""))
    found: UserFile | None = getattr(member, "__globals__", getattr(module, "__dict__", {})).get(USERS)
    if found and isinstance(member, type):  # files of one content have one module name
        twins = (file for file in _files.values() if file.module.__name__ == member.__module__)
        return next((file for file in twins if vars(file.module).get(member.__name__) is member), found)
    return found


def entered(member: object) -> AbstractContextManager[None]:
    """For calling or pickling what may be a user's."""
    return file.entered() if (file := home(member)) else nullcontext()


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one line that names it."""
    try:
        yield
    except GoldenError as problem:
        raise GoldenError(f"{what}: {problem}") from None
    except (Exception, SystemExit) as problem:
        raise GoldenError(f"{what} cannot be loaded: {type(problem).__name__}: {problem}") from None


class UserFile:
    def __init__(self, source: Path | str) -> None:
        invalidate_caches()
        loaders.intercept_sources(_take_over)
        self.source, self._reads, self._at_import = source, Reads(), Reads()
        self._folders = [source.parent] if isinstance(source, Path) else []
        self._search = [*map(str, self._folders), *(outer_paths[0] if outer_paths else sys.path)]
        self._beside = {each.name.partition(".")[0] for folder in self._folders for each in folder.iterdir()}
        self._package = source.partition(".")[0] if isinstance(source, str) else ""  # a user's, though installed
        self._lenders: list[UserFile] = []
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._modules: dict[str, ModuleType] = {}
        self._names: set[str] = set()
        with self.entered():
            if isinstance(source, str):
                self.module = import_module(source)
                if USERS not in vars(self.module):  # it was imported before we could watch
                    self._reads.note("unseen", source)
                return
            # Named by content, so that an operator pickled in one process is found in another, whatever the path.
            name = f"{_PREFIX}{answer('file', str(source))}"
            spec = spec_from_file_location(name, source, loader=SourceFileLoader(name, str(source)))
            assert spec
            self.module = sys.modules[name] = module_from_spec(spec)
            self._names.add(name)
            self.execute(self.module, str(source))

    def reads(self) -> Reads:
        """All so far, since any of it may be held in a cache; also that of the files whose modules it shares."""
        files = [*{self: None} | {file: None for name, file in _left_imported.items() if name in sys.modules}]
        for file in files:  # grows on the way
            files += [lender for lender in file._lenders if lender not in files]
        return Reads({read: was for file in reversed(files) for read, was in list(file._reads.items())})

    def is_stale(self) -> bool:
        return self not in _entered and any(file._at_import.changed() for file in (self, *self._lenders))

    @contextmanager
    def entered(self) -> Iterator[None]:
        if _entered[-1:] == [self]:
            yield
            return
        outer = _entered[-1] if _entered else None
        if outer:
            outer._withdraw()
        hidden = {name: sys.modules.pop(name) for name in self._clashing()}
        outer_paths.append(sys.path)
        _entered.append(self)
        self._appear()
        try:
            with self._reads.watching():
                yield
        finally:
            self._withdraw()
            _entered.pop()
            sys.modules.update(hidden)
            sys.path = outer_paths.pop()
            if outer:
                outer._appear()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """As the first finder on `sys.meta_path`: see what the others find, and take over what is a user's."""
        top, usual = name.partition(".")[0], outer_paths[0]
        if top in sys.stdlib_module_names and path is None:
            path = usual  # plugins have names such as `select.py`
        finders = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if top in sys.stdlib_module_names:
            return spec
        own = [Path(each).absolute() for each in sys.path if each not in usual or Path(each) in self._folders]
        if by_user := asked_by_user(_importer()):
            if path is None:
                self._reads.note("module", name)
            for rival in (str(Path(folder, name.rpartition(".")[2])) for folder in path or own):
                if not is_installed(rival):
                    self._reads.note("exists", rival)
                    self._reads.note("exists", f"{rival}.py")
        place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        if not spec or not place or (is_installed(place) and top != self._package):
            if spec and by_user:
                self._reads.note_library(name)
            return spec
        if top in self._names or (name == top and Path(place).absolute().parent in own):
            self._names.add(name)
            if shared := self._borrow(name, spec.origin):
                spec.loader = loaders.Loaded(name, place, shared)
                return spec
        else:
            _left_imported[name] = self
        if spec.has_location and spec.origin and not isinstance(spec.loader, SourceFileLoader):
            # Native code, bytecode or a zip file: we do not run it ourselves, so cannot watch it.
            self._reads.note("file", getattr(spec.loader, "archive", spec.origin))
            self._reads.note("unseen", spec.origin)
        return spec

    def execute(self, module: ModuleType, path: str) -> bool:
        """Run a module as part of this file, unless it is a library's."""
        name = module.__name__
        if name not in self._names:
            if is_installed(path) and name.partition(".")[0] != self._package:
                return False
            _left_imported[name] = self
        vars(module).update({USERS: self, "__builtins__": self._builtins})
        loaders.execute(module, path, self._reads, by_function=bool(_using))
        self._at_import = Reads(self._reads)
        return True

    def _import(self, *arguments: Any, **keywords: Any) -> ModuleType:
        with self.entered():
            module = builtins.__import__(*arguments, **keywords)
        members = getattr(module, "__dict__", {})
        if USERS not in members and is_installed(members.get("__file__") or ""):  # perhaps imported long ago
            self._reads.note_library(module.__name__)
        return module

    def _appear(self) -> None:
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        sys.path = self._search

    def _withdraw(self) -> None:
        self._search = sys.path
        sys.meta_path.remove(self)
        self._modules = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        # The file's own module stays, for `pickle` and `typing` to find.
        sys.modules.update({name: each for name, each in self._modules.items() if name.startswith(_PREFIX)})

    def _clashing(self) -> list[str]:
        """Modules that the caller imported, as in a notebook, under the name of a sibling."""
        files = {name: getattr(sys.modules.get(name), "__file__", None) for name in self._beside | self._names}
        tops = {
            name for name, file in files.items() if file and not is_installed(file) and not name.startswith(_PREFIX)
        }
        return [name for name in list(sys.modules) if name.partition(".")[0] in tops] if tops else []

    def _borrow(self, name: str, origin: str | None) -> ModuleType | None:
        """Two files that import one module share it: it may register torch operators, which works only once."""
        for other in _files.values():
            module = other._modules.get(name)
            rival = other._folders != self._folders and other._names & other._beside & self._beside
            if origin and getattr(module, "__file__", None) == origin and not rival and not other.is_stale():
                self._lenders.append(other)
                return module
        return None


def _take_over(module: ModuleType, path: str) -> bool:
    return bool(_entered) and _entered[-1].execute(module, path)


def _importer() -> FrameType | None:
    """The frame that began the import for which `find_spec` is called."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") == IMPORTER:
        frame = frame.f_back
    return frame
