"""Waiting for something to become true."""
import time

# Seconds. Only a failing test waits this long, so it can suit the slowest machine.
PATIENCE = 30


def wait_for(condition, what=None, timeout=PATIENCE):
    """Returns the first true value of condition(); fails the test if none comes in time."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
