"""Support for galleries of format 1: their catalog, audit log, segments and models, and their incomplete erasures."""
