"""Plots. They only draw: every figure that they show is computed elsewhere."""
