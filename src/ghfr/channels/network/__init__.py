"""The channel that compares the embeddings and local features of a `Backbone`."""
