"""Ohly's experiments, run as the thesis describes them and with this project's recipe."""
