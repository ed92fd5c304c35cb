"""Accuracy evaluation: protocols, data partitions, baseline matchers, metrics and the G-HFR paper's ablations."""
