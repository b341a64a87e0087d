"""Newton methods: their linear system, and the proximal semismooth Newton iteration."""
