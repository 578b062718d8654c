"""One pass maps a kernel over a source's rows and merges the results in a fixed tree, on Dask."""
