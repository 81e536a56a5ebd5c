"""The exact engine: Gaussian noise with Normal or flat priors, by quadrature over σ."""
