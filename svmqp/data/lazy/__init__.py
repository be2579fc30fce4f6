"""Rows that stay in the partitions of Dask. Nothing here is imported until some arrive."""
