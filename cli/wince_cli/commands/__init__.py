"""Commands parse arguments, call a service or a runner, and print.

Each imports its dependencies inside the function, so that `wince` starts quickly and works without the extras.
"""
