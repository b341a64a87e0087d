"""The sections of a lesson, one a file. Each is a function that yields blocks."""
