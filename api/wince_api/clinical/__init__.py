"""The clinical state: effective verdicts, and the cases and alerts that are derived from the records."""
