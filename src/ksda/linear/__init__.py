"""The classical methods: linear projections over one eigenproblem, and Gaussian models."""
