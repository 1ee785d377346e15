"""Classical ordinal models, as scikit-learn estimators."""
