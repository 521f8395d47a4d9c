"""Who controls a device. One owner at a time: by a lease, or for as long as its commands are under way."""

SERVER = "(server)"  # the owner of this process's own commands; no principal can have this name
LEASE_LIMIT_S = 3600.0


class Control:
    def __init__(self) -> None:
        self.owner = ""
        self.generation = 0  # rises with each new owner, which voids the permits of those before
        self.until_s = float("-inf")
        self.commands = 0

    def holder(self, now_s: float) -> str:
        return self.owner if self.commands or now_s < self.until_s else ""

    def take(self, owner: str) -> None:
        if owner != self.owner:
            self.owner = owner
            self.generation += 1

    def release(self) -> None:
        self.until_s = float("-inf")
