"""Samples that are not yet rows of one length: spectra, recordings and photographs."""
