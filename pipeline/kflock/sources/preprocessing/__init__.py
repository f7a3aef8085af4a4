"""What is done to rows between reading and clustering: missing values, scaling and TF-IDF."""
