"""Export, reports, tables, splits and optimisation that every training task shares."""
