"""`TableClassifier` and `TableRegressor`: a raw table in, an accurate model out."""
