"""The sections of the benchmark. Each has its title as its docstring, and a function measure()."""
from . import cold, files, handler, proxy

SECTIONS = {module.__name__.rpartition(".")[2]: module for module in (files, handler, proxy, cold)}
