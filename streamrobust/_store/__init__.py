"""Stored models. `docs/formats.md` lists their formats, and `schema` tells what each key means.

    schema      a fitted model as a document of arrays and attributes, with every key written out
    migrate     a document of any earlier format, brought to the present one
    files       a document as a Zarr group
    revisions   whether a saved model has been replaced since it was read

To change a format, raise its number in `document.VERSIONS`, add a step to `migrate`, and add a fixture to
`tests/fixtures`.
"""
