"""The public estimators: shells that build a `Dataset`, call the method, and store the result."""
