"""The compiled loops. Each C file has a module of its name, which checks and passes the arrays."""
