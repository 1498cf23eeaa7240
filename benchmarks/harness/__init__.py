"""What the benchmarks of real processes share. They read /proc, so they need Linux."""
