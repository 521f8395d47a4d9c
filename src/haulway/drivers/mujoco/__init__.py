"""An arm in the MuJoCo physics simulator."""
