"""Face recognition networks behind the `Backbone` protocol."""
