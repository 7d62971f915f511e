"""The error that skips one analysis."""


class UnsupportedAnalysisError(Exception):
    """The table cannot support an analysis. The message gives the reason, as a clause for the report."""
