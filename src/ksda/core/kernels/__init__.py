"""Kernels, the distances behind them, and the operations that solvers need from them."""
