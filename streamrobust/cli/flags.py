"""The arguments and flags that several commands share."""

from typing import Annotated

import typer

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="The path or URL of Zarr, Parquet, CSV, HDF5, an image cube, and so on."
    ),
]
ModelOut = Annotated[str, typer.Option(metavar="MODEL", help="Where to save the model, as a Zarr group.")]
Columns = Annotated[
    str | None,
    typer.Option(metavar="A,B,...", help="Names, or positions from 0. By default, all numeric ones."),
]
Keep = Annotated[
    str | None,
    typer.Option(metavar="A,B,...", help="Columns of any type, such as an id, to copy into the output."),
]
SavedModel = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")]
MissingValues = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="Numbers or words that stand for no data.")
]
BandAxis = Annotated[
    int | None, typer.Option(metavar="AXIS", help="A cube's axis of bands. By default by name, or the last.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="A text file's, if not UTF-8, UTF-16 or Windows-1252.")
]
Separator = Annotated[
    str | None,
    typer.Option(metavar="CHARACTER", help="What parts a text file's cells; tab, or ' ' for runs of spaces."),
]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether a text file has a row of names.")
]
SkipRows = Annotated[int | None, typer.Option(metavar="LINES", help="The lines above a text file's table.")]
Comment = Annotated[str | None, typer.Option(metavar="TEXT", help="What begins a line to pass over.")]
Report = Annotated[
    str | None, typer.Option(metavar="FILE.html", help="Also write a report, in one more pass.")
]
MonitorReport = Annotated[
    str | None, typer.Option(metavar="FILE.html", help="Also write a report, in up to two more passes.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Resume = Annotated[str | None, typer.Option(metavar="DIR", help="Keep each pass here, and resume from it.")]
Seed = Annotated[int | None, typer.Option(help="The seed that draws the sample. By default, 0.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier outputs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
MemoryLimit = Annotated[
    str, typer.Option(metavar="SIZE", help="Working memory for all threads together, or for each worker.")
]
ShowProgress = Annotated[
    bool | None, typer.Option("--progress/--no-progress", help="Show a bar. By default, only on a terminal.")
]
Top = Annotated[
    int | None, typer.Option(metavar="K", help="Write only the K most abnormal rows, with their numbers.")
]

# The flags of a fit by the covariance filter
Shown = Annotated[
    str | None,
    typer.Option(metavar="A,B,...", help="Columns, such as an id, to show in the report and not to fit."),
]
MaxContamination = Annotated[float, typer.Option(help="The largest share of rows to drop.")]
MinSeparation = Annotated[
    str, typer.Option(metavar="DEVIATIONS", help="List a group that is nearer than this, but keep it.")
]
FalseAlarmRate = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Let apply also flag this share of ordinary rows.")
]
SampleSize = Annotated[
    str, typer.Option(metavar="ROWS", help="Rows to learn on; with 0, every step reads the data.")
]
MaxPasses = Annotated[int, typer.Option(help="How many times the data may be read.")]
NanPolicy = Annotated[str, typer.Option(help="omit, use or raise, for rows with NaN or infinity.")]
FlagCells = Annotated[
    bool, typer.Option("--flag-cells", help="Set single bad cells aside, and keep the rest of their rows.")
]
SampleWeight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that holds the rows' weights.")
]
ModelsLimit = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Working memory. By default, the fit's.")
]
