"""Words and pictures for people: terminal text, tables, plots, letters and pages."""
