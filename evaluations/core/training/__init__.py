"""Model training with complete cross-validation: signature development, and replay of claimed performance."""
