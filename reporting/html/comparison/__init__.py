"""View models of the page that compares runs."""
