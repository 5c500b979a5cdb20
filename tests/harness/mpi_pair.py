# SPDX-License-Identifier: MIT
"""Two MPI ranks exchange messages from small to large, a put and a get, and check every byte."""

from mpi4py import MPI

LARGE = 1 << 20

world = MPI.COMM_WORLD
peer = 1 - world.rank
own, others = bytes([1 + world.rank]), bytes([1 + peer])

for size in 4, 256, 16384, LARGE:
    received = bytearray(size)
    world.Sendrecv(own * size, peer, recvbuf=received, source=peer)
    assert received == others * size

exposed, sent, fetched = bytearray(LARGE), own * LARGE, bytearray(LARGE)
window = MPI.Win.Create(exposed, comm=world)
window.Fence()
window.Put(sent, peer)
window.Fence()
assert exposed == others * LARGE
window.Get(fetched, peer)
window.Fence()
assert fetched == sent
window.Free()
print(f"rank {world.rank} is done")
