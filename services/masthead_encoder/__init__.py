"""Computes a VAE latent and a reconstruction error for each tile."""
