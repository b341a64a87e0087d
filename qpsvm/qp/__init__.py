"""The one quadratic programme under every variant, and how an answer to it is judged."""
