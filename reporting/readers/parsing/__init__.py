"""What several readers share: text as people save it, tables, and rows of values into a run."""
