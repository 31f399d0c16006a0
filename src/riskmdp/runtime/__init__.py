"""What the numerical code needs of the machine: compilation, threads, memory and progress."""
