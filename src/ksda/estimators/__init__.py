"""The public estimators: thin shells that validate, call the numerical code and store."""
