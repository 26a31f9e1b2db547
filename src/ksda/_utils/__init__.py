"""Array types, checks, threads, LAPACK, memory and progress."""
