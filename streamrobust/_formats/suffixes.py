"""The suffixes that promise a format other than Zarr."""

from pathlib import PurePosixPath

PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
# Those of the registry. They stand here again, so that a path can be checked without importing the readers.
READ_SUFFIXES = {
    *PARQUET_SUFFIXES,
    *(".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xlsm", ".ods", ".xlsb", ".zip", ".tif", ".tiff", ".hdr"),
    *(".h5", ".hdf5", ".he5", ".nc", ".mat", ".npy", ".npz", ".feather", ".arrow", ".arrows", ".ipc"),
}
OTHER_SUFFIXES = {
    *(".xls", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".toml", ".orc", ".avro", ".dat"),
    *(".db", ".sqlite", ".duckdb", ".rds", ".rdata", ".dta", ".sav", ".hdf", ".nc4", ".fits", ".gpkg"),
    *(".pkl", ".pickle", ".joblib", ".skops", ".onnx", ".pmml", ".pt", ".pth", ".safetensors", ".keras"),
    *(".html", ".htm", ".pdf", ".md", ".docx", ".png", ".jpg", ".jpeg", ".svg", ".jp2"),
    *(".gz", ".bz2", ".xz", ".zst", ".tar", ".tgz", ".7z"),
}


def foreign_suffix(location: str) -> str | None:
    """The location's suffix, if that names another format. One such as `.v2` or `.2031` names none."""
    suffix = PurePosixPath(location).suffix
    return suffix if suffix.lower() in READ_SUFFIXES | OTHER_SUFFIXES else None
