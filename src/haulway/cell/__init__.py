"""The devices of a work cell, each behind the safety gate."""
