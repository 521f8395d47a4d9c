"""Which carrier takes which pallet, and when."""
