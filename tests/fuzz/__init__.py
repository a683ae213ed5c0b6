"""Fuzzes every parser that we wrote. Run by `make fuzz`, never by pytest."""
