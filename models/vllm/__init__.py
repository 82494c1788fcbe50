"""The vLLM engine.

`launch` starts it. In the server's process, `engine` sends each job as an `order`. In vLLM's own process, `scheduler`
gives each order a `guide`. Only `scheduler` touches vLLM's internals.
"""
