"""A fitted model, and the steps that turn a tuned plan into one."""
