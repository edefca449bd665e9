"""The report as a page: its sections, tables and figures, made from summaries alone."""
