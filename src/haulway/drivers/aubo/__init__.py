"""Aubo arms with the ARCS controller, over JSON-RPC."""
