"""Load a user's Python file: an operator, kernels or a TTK plugin.

Each file sees its own siblings, though many are called `utils.py`: they are in `sys.modules`, and its folder is on
`sys.path`, only while it is entered. Its `import` statements enter it by themselves, whenever they run.
"""

import builtins
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import invalidate_caches
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.runtime.reads import IMPORTERS, USERS, Reads, answer, asked_by_user, is_installed, outer_paths

_files: dict[Path, "UserFile"] = {}
_entered: list["UserFile"] = []
_used: list["UserFile"] = []
_left_imported: dict[str, "UserFile"] = {}  # users' modules from the usual path, which any later file may use


def load(path: Path) -> "UserFile":
    """Execute the file, unless this process has, and all that it has read since is unchanged."""
    path = path.resolve()
    if path not in _files or _files[path].is_stale():
        _files.pop(path, None)
        _files[path] = UserFile(path)
    sys.modules[_files[path].module.__name__] = _files[path].module
    if _files[path] not in _used:
        _used.append(_files[path])
    return _files[path]


@contextmanager
def using() -> Iterator[list["UserFile"]]:
    """Yields the files that the block asks `load` for."""
    _used.clear()
    yield _used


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
    def __init__(self, path: Path) -> None:
        invalidate_caches()
        self.path, self._reads, self._at_import = path, Reads(), Reads()
        self._search = [str(path.parent), *(outer_paths[0] if outer_paths else sys.path)]
        self._beside = {each.name.partition(".")[0] for each in path.parent.iterdir()}
        self._lenders: list[UserFile] = []
        self._builtins = vars(builtins) | {"__import__": self._import}
        # Named by content, so that an operator pickled in one process is found in another, whatever the path there.
        name = f"npu_golden_plugin_{answer('file', str(path))}"
        spec = spec_from_file_location(name, path, loader=_FromSource(name, str(path), self))
        assert spec and spec.loader
        self.module = module_from_spec(spec)
        self._modules = {name: self.module}
        self._names = {name}
        with self.entered():
            spec.loader.exec_module(self.module)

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
        own = [Path(each).absolute() for each in sys.path if each not in usual or each == str(self.path.parent)]
        if asked_by_user(_importer()):
            if path is None:
                self._reads.note("module", name)
            for rival in (str(Path(folder, name.rpartition(".")[2])) for folder in path or own):
                if not is_installed(rival):
                    self._reads.note("exists", rival)
                    self._reads.note("exists", f"{rival}.py")
        place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        if not spec or not place or is_installed(place):
            return spec
        if top in self._names or (name == top and Path(place).absolute().parent in own):
            self._names.add(name)
            if shared := self._borrow(name, spec.origin):
                spec.loader = _Loaded(name, place, shared)
                return spec
        else:
            _left_imported[name] = self
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, spec.loader.path, self)
        elif spec.has_location and spec.origin:
            self._reads.note("file", spec.origin)
            if isinstance(spec.loader, ExtensionFileLoader):
                self._reads.note("unseen", spec.origin)
        return spec

    def _import(self, *arguments: Any, **keywords: Any) -> ModuleType:
        with self.entered():
            return builtins.__import__(*arguments, **keywords)

    def _appear(self) -> None:
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        sys.path = self._search

    def _withdraw(self) -> None:
        """Its own module stays, for `pickle` and `typing` to find."""
        self._search = sys.path
        sys.meta_path.remove(self)
        self._modules = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules[self.module.__name__] = self.module

    def _clashing(self) -> list[str]:
        """Modules that the caller imported, as in a notebook, under the name of a sibling."""
        files = {name: getattr(sys.modules.get(name), "__file__", None) for name in self._beside | self._names}
        tops = {name for name, file in files.items() if file and not is_installed(file)} - {self.module.__name__}
        return [name for name in list(sys.modules) if name.partition(".")[0] in tops] if tops else []

    def _borrow(self, name: str, origin: str | None) -> ModuleType | None:
        """Two files that import one module share it: it may register torch operators, which works only once."""
        for other in _files.values():
            module = other._modules.get(name)
            rival = other.path.parent != self.path.parent and other._names & other._beside & self._beside
            if origin and getattr(module, "__file__", None) == origin and not rival and not other.is_stale():
                self._lenders.append(other)
                return module
        return None


class _FromSource(SourceFileLoader):
    """Without bytecode, which would litter the user's folder and outlive an edit made within the same second."""

    def __init__(self, name: str, path: str, file: UserFile) -> None:
        super().__init__(name, path)
        self._file = file

    def get_code(self, name: str) -> CodeType:
        self._file._reads.note("file", self.path)
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({USERS: self._file, "__builtins__": self._file._builtins})
        super().exec_module(module)
        self._file._at_import = Reads(self._file._reads)


class _Loaded(SourceFileLoader):
    def __init__(self, name: str, path: str, module: ModuleType) -> None:
        super().__init__(name, path)
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        pass


def _importer() -> FrameType | None:
    """The frame that began the import for which `find_spec` is called."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") in IMPORTERS:
        frame = frame.f_back
    return frame
