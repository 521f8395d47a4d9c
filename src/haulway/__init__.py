"""Haulway moves pallets through plants of several buildings and floors."""
