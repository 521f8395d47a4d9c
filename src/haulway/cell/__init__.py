"""Work cells: arms, motors, cameras and the other devices at which pallets start and end, behind the gate."""
