"""Rules that label points in the discriminant subspace."""
