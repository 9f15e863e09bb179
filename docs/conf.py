"""Sphinx's settings. `make docs` builds the site, and runs every tutorial on the way."""

import re

import numopt

project, author, release = "numopt", "The numopt developers", numopt.__version__
copyright = author

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx-mathjax-offline",
    "sphinx_copybutton",
]
exclude_patterns = ["_build", "measured", "thesis/*.md"]  # tables that other pages include
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_raise_on_error = nb_execution_show_tb = nb_merge_streams = True
nb_execution_timeout = 240
nb_output_stderr = "error"
nb_render_markdown_format = "myst"
nb_ipywidgets_js = {}  # sliders need a kernel, so the pages show a still picture instead

autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = napoleon_use_param = napoleon_use_rtype = False
napoleon_use_ivar = True

html_theme, html_title = "furo", "numopt"
html_static_path, html_css_files = ["_static"], ["numopt.css"]
copybutton_exclude = ".linenos, .gp, .go"


def complete_tutorial(app, name, source):
    """Link to the tutorial's notebook, and run its folded solutions in hidden cells at the end."""
    if not name.startswith("tutorials/"):
        return
    path = f"../../notebooks/{name.removeprefix('tutorials/')}.ipynb"
    link = f"\n\n{{download}}`Open this page as a notebook <{path}>`"
    link += ", with sliders." if "interact(" in source[0] else "."
    source[0] = re.sub(r"^# .*", lambda title: title[0] + link, source[0], count=1, flags=re.M)
    # A live widget can hang the notebook runner, so here a slider's names are only checked.
    check = r"import inspect\n\ninspect.signature(\1).bind("
    source[0] = re.sub(r"^interact\((\w+), ", check, source[0], flags=re.M)
    for code in re.findall(r"```python\n(.*?)```", source[0], re.DOTALL):
        source[0] += f"\n```{{code-cell}}\n:tags: [remove-cell]\n\n{code}```\n"


def drop_stock_docstring(app, what, name, member, options, lines):
    if lines and lines[0].startswith("Alias for field number"):
        lines.clear()


def setup(app):
    app.connect("autodoc-process-docstring", drop_stock_docstring)
    app.connect("source-read", complete_tutorial)
