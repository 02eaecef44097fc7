"""Reads files on this machine, in object stores and on web servers, and finds credentials."""
