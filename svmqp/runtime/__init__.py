"""What svmqp asks of the machine: memory, threads, compiled loops and whole files."""
