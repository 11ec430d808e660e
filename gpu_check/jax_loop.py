"""A JAX program that knows nothing of idlescope."""

import jax

multiply = jax.jit(lambda matrix: matrix @ matrix / 4096)
result = jax.numpy.ones((4096, 4096))
for _ in range(30):
    result = multiply(result).block_until_ready()
