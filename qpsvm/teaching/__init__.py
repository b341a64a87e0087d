"""Lessons worked on the user's own numbers, and the plots that go with them."""
