"""What is about the machine: vector types, compiled loops, threads, and what each costs."""
