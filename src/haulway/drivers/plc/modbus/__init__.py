"""Modbus TCP, through pymodbus."""
