"""The two HTTP services that stand between Haulway and a plant's hoists and its AGVs."""
