"""The offline HTML report, with its PDF plots and its CSV and LaTeX tables."""
