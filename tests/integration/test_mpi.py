"""`Take` on three real MPI ranks. Each test runs one function of this file under `mpiexec`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rowdeal.cache
from rowdeal.transforms import Delta, Shuffle, Take, _gather

# Shared memory between the ranks, and loopback for all else.
LOCAL = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo"}
X = np.arange(11 * 5 * 7).reshape(11, 5, 7) + 2**60


def expect(world, result, expected):
    if world.rank == 0:
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        assert result is None


def any_axis_and_any_number_of_indices(world):
    for x in (X, np.asfortranarray(X), X[::-1], X.astype(">f2", casting="unsafe"), X.astype("U20")):
        for axis in (0, 1, 2, -1):
            for indices in ([], 3, [2], [4, -1], [0, 4, 4, 1], [[1, 2, 3], [0, 0, 4]]):
                expected = np.take(x, np.array(indices, int), axis)
                expect(world, Take(indices, axis)(x), expected)


def each_rank_takes_one_block(world):
    taken, fill = [], _gather.Gather.fill
    _gather.Gather.fill = lambda plan, box, out: (taken.append(box[0]), fill(plan, box, out))
    expect(world, Take(range(8))(X), X[:8])
    assert taken == [[slice(0, 3)], [slice(3, 6)], [slice(6, 8)]][world.rank]


def past_2_gib(world):
    x = np.random.default_rng(0).integers(0, 256, (2, 50, 1 << 16), np.uint8)
    indices = np.arange(17_000) * 7 % 50
    result = Take(indices, 1)(x)
    if world.rank == 0:
        assert result.nbytes > 2**31
        assert all(np.array_equal(result[:, at], x[:, row]) for at, row in enumerate(indices))
    else:
        assert result is None


def files_chains_and_the_cache(world):
    if world.rank == 0:
        np.save("in.npy", X)
    world.Barrier()
    for name in ("miss.npy", "hit.npy"):
        expect(world, Take([4, 0], 1, cache=True)("in.npy", out=name), X[:, [4, 0]])
    assert len(rowdeal.cache.entries()) == 1
    chain = Take([9, 2, 5]) | Delta() | Take([1], 2)
    expect(world, chain(X), np.diff(X[[9, 2, 5]], axis=0)[..., [1]])
    expect(world, (Delta() | Take([1]))(X), X[2:3] - X[1:2])
    expect(world, Take([1])(Delta()(Take([9, 2, 5])(X))), X[5:6] - X[2:3])
    assert Shuffle()(X).shape == X.shape


def other_communicators(world):
    from mpi4py import MPI

    assert Take([world.rank], comm=MPI.COMM_SELF)([7, 8, 9]).tolist() == [7 + world.rank]
    pair = world.Split(world.rank > 0)
    expect(pair, Take([2, 1], comm=pair)(X), X[[2, 1]])


def a_failure_reaches_every_rank(world):
    with pytest.raises(IndexError, match="index 11"):
        Take([0, 1, 11])(X)
    with pytest.raises(FileNotFoundError, match="missing"):
        Take([0])("missing.npy" if world.rank == 2 else X)
    with pytest.raises(ValueError, match="ranks 0 and 1 gave Take different"):
        Take([0])(X + world.rank)
    with pytest.raises(ValueError, match="different"):
        Take([world.rank])(X)
    with pytest.raises(OSError, match="plain file"):
        Take([0])(X, out=".")
    with pytest.MonkeyPatch.context() as patch:
        if world.rank == 1:
            patch.setattr(_gather.Gather, "fill", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Take([0, 1, 2])(X)
    expect(world, Take([3])(X), X[[3]])


@pytest.mark.parametrize(
    "scenario",
    [
        any_axis_and_any_number_of_indices,
        each_rank_takes_one_block,
        past_2_gib,
        files_chains_and_the_cache,
        other_communicators,
        a_failure_reaches_every_rank,
    ],
)
def test_three_ranks(tmp_path, scenario):
    # MPICH's other launcher, Hydra, would listen on every interface.
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    # `-m mpi4py` ends every rank if one raises.
    program = [sys.executable, "-m", "mpi4py", __file__, scenario.__name__]
    done = subprocess.run(
        [mpiexec, "-n", "3", *program],
        cwd=tmp_path,
        env={**os.environ, **LOCAL, "ROWDEAL_CACHE_DIR": "cache", "MPIEXEC_TIMEOUT": "240"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("passed") == 3


if __name__ == "__main__":
    from mpi4py import MPI

    assert MPI.COMM_WORLD.size == 3
    globals()[sys.argv[1]](MPI.COMM_WORLD)
    print("passed")
