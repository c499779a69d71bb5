"""Snapshots of the weights during a run, to look back on."""

from clearprop.core.arrays import Array
from clearprop.core.parameters import Parameters

_MOST, _FEWEST, _MOST_BYTES = 64, 4, 2**28


class Replay:
    """A bounded number of snapshots, however long the run.

    Their epochs grow geometrically, since early epochs change a network most. So a long run is
    seldom interrupted, and its epochs still share compiled calls.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.architecture = parameters.architecture
        self.due = 1
        """The epoch after which the next snapshot is wanted."""
        self._buffers = {0: parameters.buffer.copy()}
        self._most = min(max(_MOST_BYTES // parameters.buffer.nbytes, _FEWEST), _MOST)
        self._growth = 1.25

    @property
    def epochs(self) -> list[int]:
        """How many epochs had run at each snapshot. The last has the weights that the run left."""
        return list(self._buffers)

    def at(self, epoch: int) -> Parameters:
        """A copy of the weights and biases after one of `epochs`."""
        parameters = Parameters(self.architecture)
        parameters.buffer[:] = self._buffers[epoch]
        return parameters

    def take(self, epoch: int, buffer: Array) -> None:
        if len(self._buffers) == self._most:
            self._buffers = dict(list(self._buffers.items())[::2])
            self._growth **= 2
        self._buffers[epoch] = buffer.copy()
        self.due = max(epoch + 1, int(epoch * self._growth))

    def end(self, epoch: int, buffer: Array) -> None:
        """Close with the weights that the run leaves, which may be an earlier epoch's."""
        self._buffers = {at: kept for at, kept in self._buffers.items() if at < epoch}
        self.take(epoch, buffer)
