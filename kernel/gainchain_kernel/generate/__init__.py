"""Generation: the scheduler, prefill with its prefix cache, the decode runners and the sampler."""
