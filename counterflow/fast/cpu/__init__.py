"""Classification, ECINN and `sparse` on the conditional flow, compiled by Numba.

`kernel` and `compiler` are ordinary Python. The other modules are compiled. Each mirrors the PyTorch module
of its name for one node at a time, and none imports PyTorch, so that compiling starts quickly.
"""
