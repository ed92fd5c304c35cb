"""The gallery: enrolled subjects, their photos and templates on disk, and 1:N search over them."""
