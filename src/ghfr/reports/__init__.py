"""Output formats: self-contained HTML reports, plots, and CSV, JSON, NumPy and ZIP exports."""
