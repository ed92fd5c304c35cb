"""The ablation studies behind figures 2, 4 and 5 of the G-HFR paper."""
