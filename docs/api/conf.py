"""Sphinx's settings for the API reference, which `make docs` builds from the docstrings."""

from streamrobust import __version__

project = "streamrobust"
release = __version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "py:obj"  # a name in backticks links to its page, if it has one
autodoc_typehints = "none"  # the docstrings tell the types in users' words
add_module_names = False
smartquotes = False  # quoted values can then be pasted into code
autosummary_filename_map = {"streamrobust.Scan": "streamrobust.Scan-class"}  # some disks ignore case
toc_object_entries_show_parents = "hide"

numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True

html_theme = "furo"
html_show_copyright = False
html_show_sourcelink = False
