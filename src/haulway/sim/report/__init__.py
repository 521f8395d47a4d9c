"""Records a simulation, works out its figures, and writes them as one page."""
