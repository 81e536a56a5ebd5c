"""What a posterior owes to its priors, and why it differs from least squares."""
