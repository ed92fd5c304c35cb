"""The enrollment pipeline.

`request` resolves a user's inputs, `planner` compares them with the catalog, and `executor` applies the plan in
batches: `feature_extraction` encodes the photos, and `batch_writer` stores them. `pipeline` runs these stages.
"""
