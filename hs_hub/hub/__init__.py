"""Put ensembles and members on the Hub, and take members out for other tasks."""
