"""Blocks, the Arrow files that hold rows, and how chosen rows are copied out of them."""
