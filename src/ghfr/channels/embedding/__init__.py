"""A channel that scores the cosine similarity of a user's embeddings."""
