"""Stations, lifts, conveyors, doors and stop inputs behind PLCs, over Modbus TCP, OPC UA or S7."""
