"""The case database, `cases.sqlite`: its typed rows, its tables, and the propagation of erasures to it."""
