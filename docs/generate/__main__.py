"""The `make docs` entry point: writes each page in docs/reference/ from the module of the same name in this package."""

import importlib
import pkgutil
from pathlib import Path

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"


def render_pages() -> dict[Path, str]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]
    return {
        REFERENCE_DIRECTORY / f"{name}.md": importlib.import_module(f"docs.generate.{name}").render_page()
        for name in names
    }


if __name__ == "__main__":
    for path, text in render_pages().items():
        path.write_text(text, encoding="utf-8")
