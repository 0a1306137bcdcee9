"""What the benchmarks and the tests share: the program, real models, their data, stock MXNet."""
