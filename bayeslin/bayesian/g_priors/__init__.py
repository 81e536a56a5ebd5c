"""Priors whose scale is σ times an unknown √g: JZS, a prior on R², and averages over models."""
