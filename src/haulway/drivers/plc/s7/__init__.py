"""Siemens S7 (PUT/GET over ISO-on-TCP), through python-snap7."""
