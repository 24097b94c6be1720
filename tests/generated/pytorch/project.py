"""Lays definitions out in files, and writes the imports that they need.

In the code given to it, `$name` stands for a deprecated name, however the program spells it, or
for a definition that may be in another file.
"""

from __future__ import annotations

import re

from generated.project import lines, suite
from generated.pytorch.parts import Parts

_SUBMODULES = {
    "autocast": "autocast_mode",
    "GradScaler": "grad_scaler",
    "custom_fwd": "autocast_mode",
    "custom_bwd": "autocast_mode",
}
_RENAMED = {
    "autocast": "amp_autocast",
    "GradScaler": "AmpScaler",
    "custom_fwd": "amp_fwd",
    "custom_bwd": "amp_bwd",
}
_NAME = re.compile(r"\$(\w+)")
_PLAIN_IMPORTS = ("argparse", "contextlib", "functools", "os")


class Project:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.arguments: list[str] = []
        self.environment: dict[str, str] = {}
        self._blocks: dict[str, list[str]] = {"utils": [], "engine": [], "main": []}

    def add(self, role: str, text: str) -> None:
        """Append to `utils`, `engine` or `main`. Each may use those before it."""
        if text and text not in self._blocks[role]:
            self._blocks[role].append(text)

    def function(self, header: str, *blocks: str) -> str:
        body = lines(*blocks)
        if self.parts.spelling != "in_function":
            return suite(header, body)
        names = self._deprecated(body)
        body = _NAME.sub(lambda found: found[1] if found[1] in names else found[0], body)
        return suite(header, self._from_imports(names), body)

    def files(self) -> dict[str, str]:
        homes = {role: self._home(role) for role in self._blocks}
        texts: dict[str, list[str]] = {}
        for role, blocks in self._blocks.items():
            if blocks:
                texts.setdefault(homes[role], []).extend(blocks)
        bodies = {module: "\n\n\n".join(blocks) for module, blocks in texts.items()}
        defined = {
            name: module
            for module, body in reversed(bodies.items())
            for name in re.findall(r"(?m)^(?:def |class )?(\w+)(?: =|\(|:)", body)
        }
        files = {f"{name}.py": self._module(name, body, defined) for name, body in bodies.items()}
        if self.parts.spelling == "compat":
            names = self._deprecated(lines(*bodies.values()))
            exported = ", ".join(f'"{name}"' for name in names)
            files["compat.py"] = f"{self._from_imports(names)}\n\n__all__ = [{exported}]\n"
        if self.parts.spelling == "torch_as":
            for name, text in files.items():
                text = re.sub(r"(?<!import )\btorch\.", "th.", text)
                files[name] = text.replace("import torch\n", "import torch as th\n")
        return {**files, "requirements.txt": "torch>=2.4\n"}

    def _home(self, role: str) -> str:
        if self.parts.layout == "one_file":
            return "main"
        apart = self.parts.layout == "three_files" and self.parts.spelling != "compat"
        return "engine" if role == "utils" and not apart else role

    @staticmethod
    def _deprecated(text: str) -> list[str]:
        return sorted(set(_NAME.findall(text)) & set(_SUBMODULES))

    def _device(self, name: str) -> str:
        return "cuda" if name.startswith("custom_") else self.parts.device

    def _from_imports(self, names: list[str], form: str = "{0}") -> str:
        by_device: dict[str, list[str]] = {}
        for name in names:
            by_device.setdefault(self._device(name), []).append(form.format(name, _RENAMED[name]))
        return lines(
            *(f"from torch.{key}.amp import {', '.join(each)}" for key, each in by_device.items())
        )

    def _spelt(self, names: list[str]) -> tuple[str, dict[str, str]]:
        """The statements that make the names available, and the expression for each."""
        device, spelling = self.parts.device, self.parts.spelling
        bare = {name: name for name in names}
        dotted = {name: f"torch.{self._device(name)}.amp.{name}" for name in names}
        own = [name for name in names if self._device(name) == device]
        if not names or spelling in ("dotted", "torch_as"):
            return "", dotted
        match spelling:
            case "names" | "in_function":
                return self._from_imports(names), bare
            case "renamed":
                return self._from_imports(names, "{0} as {1}"), _RENAMED
            case "compat":
                return f"from compat import {', '.join(names)}", bare
            case "submodules":
                each = (
                    f"from torch.{self._device(name)}.amp.{_SUBMODULES[name]} import {name}"
                    for name in names
                )
                return lines(*each), bare
            case "guarded":
                absent = suite("except ImportError:", " = ".join([*names, "None"]))
                return lines(suite("try:", self._from_imports(names)), absent), bare
        statement, prefix = {
            "from_parent": (f"from torch.{device} import amp", "amp."),
            "import_as": (f"import torch.{device}.amp as amp", "amp."),
            "assigned": (f"\namp = torch.{device}.amp", "amp."),
            "star": (f"from torch.{device}.amp import *", ""),
        }[spelling]
        return statement if own else "", {**dotted, **{name: prefix + name for name in own}}

    def _module(self, module: str, body: str, defined: dict[str, str]) -> str:
        statements, spelt = self._spelt(self._deprecated(body))
        spelt, imported = dict(spelt), {}
        for name in sorted(set(_NAME.findall(body)) - set(_SUBMODULES)):
            home = defined[name]
            qualified = home != module and self.parts.imports == "modules"
            spelt[name] = f"{home}.{name}" if qualified else name
            if home != module:
                imported.setdefault(home, []).append(name)
        header = lines(
            *(f"import {name}" for name in _PLAIN_IMPORTS if re.search(rf"\b{name}\.", body)),
            "import torch",
            "import torch.nn as nn" if re.search(r"(?<![\w.])nn\.", body) else "",
            "import torch.nn.functional as F" if re.search(r"\bF\.", body) else "",
            *(
                f"import {home}"
                if self.parts.imports == "modules"
                else f"from {home} import {', '.join(names)}"
                for home, names in imported.items()
            ),
            statements,
        )
        return f"{header}\n\n\n{_NAME.sub(lambda found: spelt[found[1]], body)}\n"
