"""`haulway sim --faults`: a simulation in which things go wrong, with an operator and a referee."""
