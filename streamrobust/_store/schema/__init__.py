"""The present formats. Every stored key is written out here, so a class's fields can be renamed freely.

Each `encode_…` returns a part's attributes, and adds its arrays to the `arrays` that it is given. The
`decode_…` below it is its reverse. A part that a model does not have is stored as null.
"""
