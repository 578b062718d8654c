"""The kinds of model, as messages and saved models name them."""

COVARIANCE = "covariance model"
PCA = "PCA model"
CATEGORIES = "model for each category"
NETWORK = "network model"
MONITOR = "monitor"
REGRESSION = "regression model"
