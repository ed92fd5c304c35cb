"""Operations on enrolled data: corrections, erasure, checks, backup and reindexing."""
