"""The sections of the benchmark. Each has its title as its docstring, and a function measure()."""
from . import (apps, backup, cold, earlier, files, fleet, front, handler, image, memory, php, proxy,
               scale, transport, unit, wake)

SECTIONS = {module.__name__.rpartition(".")[2]: module
            for module in (apps, files, handler, proxy, front, php, cold, unit, wake, image, memory, scale,
                           fleet, transport, backup, earlier)}
