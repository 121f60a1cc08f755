"""Multiple imputation of covariates and inputs, and pooling of the estimates from the imputed datasets."""
