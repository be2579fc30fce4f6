"""Rows that stay in the partitions of Dask, which is not imported until some arrive."""
