"""The present formats. Every stored key is written out here, so a class's fields can be renamed freely.

Each `encode_…` returns a part's attributes, and adds its arrays to the `arrays` that it is given. The
`decode_…` below it is its reverse.

Each module's docstring tells what its keys mean, in the terms of `docs/method.md`. There, a name in brackets
is an array, and any other an attribute. An attribute is null where the model has no such part, and the part's
arrays are then absent.
"""
