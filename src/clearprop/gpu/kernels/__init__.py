"""Triton kernels. Each launch serves many networks of one `Plan`.

No program reads what another program of the same launch writes, so they need no locks, and the
results are the same from run to run. Names in capitals are known when a kernel is compiled. They
stand to the right of a tensor in arithmetic, or the interpreter takes the result for a constant.
"""
