"""Search settings, metadata filters, top-k selection, FPIR estimation and result types."""
