"""Matchers that compare a probe with photos, each behind the `Channel` protocol in `base`."""
