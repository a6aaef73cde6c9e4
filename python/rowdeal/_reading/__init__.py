"""Rows on demand: `dataset` joins `columns`, and `loader` walks it in the steps of a `schedule`.

A column lies in `arrays` or in `files`, whose indexes and plain `copies` are kept in the cache.
`prefetch` reads ahead, `ranks` finds this process's place, and `tensors` serves torch.
"""
