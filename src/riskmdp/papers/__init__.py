"""The figures of the papers. Each module has `reproduce(folder)`, which returns the paths that it wrote."""
