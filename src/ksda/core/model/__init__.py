"""The fitted model: its projection, its predictions, its novelty score and its explanations."""
