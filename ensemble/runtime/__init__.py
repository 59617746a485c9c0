"""Where fits run and are kept: processes, Dask, the cache and plug-ins."""
