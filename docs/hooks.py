"""Hooks for mkdocs, which add the pages and examples that lie outside docs/ to the site.

Links are written to work in the repository, so each is redirected to its place in the site. The
last hook checks that the API reference is complete.
"""

import posixpath
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
OUTSIDE = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "examples/README.md"]
LANGUAGES = {".py": "python", ".cpp": "cpp", ".hpp": "cpp", ".toml": "toml", ".onnxtxt": "text"}
PUBLIC_MODULES = ["mhlo_builder", "testing", "ort", "onnx_backend", "dynamo"]
RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+\.\w+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in OUTSIDE:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for path in sorted((ROOT / "examples").rglob("*")):
        if language := LANGUAGES.get(path.suffix):
            name, code = path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")
            listing = f"# `{name}`\n\n```{language}\n{code}```\n"
            files.append(File.generated(config, _in_site(name), content=listing))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    name = page.file.src_uri
    folder = posixpath.dirname(name if name in OUTSIDE else f"docs/{name}")

    def redirect(link: re.Match[str]) -> str:
        target = _in_site(posixpath.normpath(posixpath.join(folder, link[0])))
        return posixpath.relpath(target, posixpath.dirname(name) or ".")

    return RELATIVE_LINK.sub(redirect, markdown)


def on_post_build(config: MkDocsConfig) -> None:
    """mkdocstrings silently leaves out a name whose definition it cannot read."""
    reference = "".join(page.read_text("utf-8") for page in Path(config.site_dir).glob("api/*"))
    package = griffe.load("strop", search_paths=[ROOT], allow_inspection=False)
    modules = [package, *(package[name] for name in PUBLIC_MODULES)]
    public = {f"{module.path}.{name}" for module in modules for name in module.exports}
    public -= {module.path for module in modules}
    if missing := sorted(name for name in public if f'id="{name}"' not in reference):
        get_plugin_logger(__name__).warning(f"the API reference lacks {', '.join(missing)}")


def _in_site(name: str) -> str:
    """Return the site's name for a file of the repository. Source code is shown in a page."""
    return f"{name}.md" if Path(name).suffix in LANGUAGES else name.removeprefix("docs/")
