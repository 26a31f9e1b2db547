"""The methods that the paper compares itself with: linear projections and Gaussian models."""
