"""Works out which packages a script needs beside its framework."""

import contextlib
import re
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from precision_lint.config import dependencies, manifests
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Ending
from precision_lint.source.encoding import lenient_text
from precision_lint.source.errors import SourceError

# What an environment has by itself, in the version that its TensorFlow needs.
_FRAMEWORKS = ("tensorflow", "keras", "tf_keras", "numpy", "h5py", "torch")
_UNPUBLISHED = ("apex",)  # PyPI has another project under this name
_PUBLISHED_AS = {
    "PIL": ("pillow",),
    "bs4": ("beautifulsoup4",),
    "cv2": ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
    "dateutil": ("python-dateutil",),
    "gin": ("gin-config",),
    "official": ("tf-models-official",),
    "skimage": ("scikit-image",),
    "sklearn": ("scikit-learn",),
    "yaml": ("pyyaml",),
}


def missing(ending: Ending) -> str:
    """The top-level module for want of which a run ended, unless it is the framework's."""
    module = ending["missing_module"].partition(".")[0]
    return "" if module in (*_FRAMEWORKS, *_UNPUBLISHED) else module


def hint(ending: Ending) -> str:
    module = missing(ending)
    return module and f"; add `--with {_names(module)[0]}`, or name an interpreter that has it"


def declared(program: Program, module: str) -> Iterator[tuple[str, ...]]:
    """What to try installing, if the project's requirements have this module.

    First the requirements that its code imports, as they are pinned. An old pin may have no build
    for a new Python, so then the same without their versions.
    """
    required: dict[str, str] = {}
    for path in dependencies.files(program.root):
        with contextlib.suppress(OSError, SourceError):
            for name, versions in manifests.requirements(
                path.name, lenient_text(path.read_bytes())
            ):
                required.setdefault(canonicalize_name(name), versions)
    if required.keys().isdisjoint(_names(module)):
        return
    text = b"\n".join(map(program.read, program.files()))
    imported = {module, *map(bytes.decode, re.findall(rb"(?m)^\s*(?:from|import) +(\w+)", text))}
    wanted = {name for each in imported.difference(_FRAMEWORKS) for name in _names(each)}
    names = sorted(wanted & required.keys())
    yield from dict.fromkeys([tuple(n + _specifier(required[n]) for n in names), tuple(names)])


def _names(module: str) -> tuple[str, ...]:
    return _PUBLISHED_AS.get(module, (canonicalize_name(module),))


def _specifier(versions: str) -> str:
    try:
        return str(SpecifierSet("==" * versions[:1].isdigit() + versions))
    except InvalidSpecifier:  # Poetry's and Conda's own spellings
        return ""
