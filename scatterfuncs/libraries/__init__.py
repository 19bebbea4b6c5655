"""Stand-ins for other libraries' functions, written as a user would write them: with `implements` and public names.

A module here is imported only once its library has been. Its functions are translated as a script's helpers are.
"""
