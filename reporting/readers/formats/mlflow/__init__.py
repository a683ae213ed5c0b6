"""MLflow's two stores, a format each, and what they share."""
