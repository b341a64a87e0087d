"""Support vector machines as convex programmes."""
