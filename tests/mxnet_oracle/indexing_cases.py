"""Operators that make, move and index elements, as expressions that MXNet can run or export.

`F` is MXNet's `nd` or `sym`, and `np` and `npx` are their modules of NumPy mode.
"""

import numpy

IMAGE = (2, 8, 6, 4)

FEED = {
    "x": numpy.random.default_rng(0).standard_normal(IMAGE),
    "small": numpy.random.default_rng(1).standard_normal((2, 3, 4, 3)),
    "thin": numpy.random.default_rng(2).standard_normal((2, 1, 6, 1)),
    "m": numpy.random.default_rng(3).standard_normal((3, 5)),
    "one": [1.5],
    "v": [1.5, -2, 0.25],
    "i": [[1, 0, 1], [2, 0, 1]],
    "wild": [-7, 9, 2.6],
    "lengths": [2, 1],
    "mask": [1, 0, 2],
    "places": numpy.random.default_rng(4).integers(-3, 9, (2, 6, 4)),
}

CLASSIC = """
F.zeros((3,)) + v
F.ones((3,), dtype='int32') + v.astype('int32')
F.full((3,), -2.5) + v
F.arange(3) + v
F.broadcast_add(F.arange(0.5, 2, 0.4, repeat=2), v.reshape((3, 1)))
F.arange(7, 0, -3, dtype='int32') + v.astype('int32')
F.linspace(-1, 2, 3) + v
F.linspace(-1, 2, 3, endpoint=False) + v
F.eye(3, 5, k=-1) + m
F.broadcast_add(F.eye(3), v)
F.zeros_like(x) + x
F.ones_like(i.astype('int32'))
F.contrib.arange_like(x, start=2, step=0.5)
F.contrib.arange_like(x, axis=-2)
F.shape_array(x)
F.size_array(x)
F.contrib.index_array(small)
F.contrib.index_array(small, axes=(-1, 0))
F.reshape_like(x, x.transpose())
F.reshape_like(x, F.flatten(x), lhs_begin=1, rhs_begin=-1)
F.reshape_like(x, x.transpose(), lhs_begin=1, lhs_end=3, rhs_begin=1, rhs_end=3)
F.broadcast_to(thin, shape=(0, 5, 6, 3))
F.broadcast_axis(thin, axis=(1, 3), size=(2, 3))
F.broadcast_like(thin, x)
F.broadcast_like(thin, m, lhs_axes=(1, -1), rhs_axes=(-1, 0))
F.slice_like(x, small)
F.slice_like(x, small, axes=(2, -1))
F.slice_like(x, m, axes=(1,))
F.Crop(x, small, offset=(2, 1), num_args=2)
F.Crop(x, h_w=(3, 1), center_crop=True, num_args=1)
F.repeat(x, repeats=2, axis=-2)
F.repeat(x, repeats=3)
F.tile(x, reps=(2, 3))
F.tile(m, reps=(2, 1, 2, 3))
F.stack(x, x * 2, axis=2)
F.stack(v, v * 2, v * 3, axis=-1)
F.reverse(x, axis=(1, 3))
F.split_v2(x, (1, 5), axis=1)
F.split_v2(x, 2, axis=0, squeeze_axis=True)
F.depth_to_space(x, 2)
F.space_to_depth(x, 2)
F.take(x, i, axis=1)
F.take(x, wild, axis=-1)
F.take(m, wild, mode='wrap')
F.take(m.astype('int32'), (i + 2).astype('int32'), axis=1, mode='raise')
F.batch_take(m, wild.astype('int32'))
F.pick(m, wild)
F.pick(x, places, axis=1, keepdims=True)
F.pick(x, places, axis=1, mode='wrap')
F.gather_nd(x, i)
F.gather_nd(m, i - 1)
F.scatter_nd(v, i, shape=(2, 4))
F.one_hot(i, 4)
F.one_hot(wild, 4, on_value=5, off_value=-1, dtype='int32')
F.diag(v, k=-2)
F.diag(m, k=1)
F.diag(x, k=-1, axis1=3, axis2=1)
F.SequenceMask(x, lengths, use_sequence_length=True, value=-3, axis=1)
F.SequenceMask(x.swapaxes(0, 1), lengths, use_sequence_length=True)
F.SequenceMask(x)
F.SequenceLast(x, lengths, use_sequence_length=True, axis=1)
F.SequenceLast(x)
F.SequenceReverse(x.swapaxes(0, 1), lengths + 3, use_sequence_length=True)
F.SequenceReverse(x)
F.contrib.index_copy(m, lengths, F.slice_axis(m, axis=0, begin=0, end=2) * 2)
F.contrib.boolean_mask(m, mask)
F.im2col(x, kernel=(3, 2), stride=(2, 1), dilate=(1, 2), pad=(1, 2))
F.col2im(F.im2col(x, kernel=(3, 2), pad=(1, 0)), output_size=(6, 4), kernel=(3, 2), pad=(1, 0))
""".strip().splitlines()

NUMPY_MODE = """
x.reshape(4, -1)
npx.reshape(x, (-2, -5, -1))
npx.reshape(thin, (-2, -3, -6, 2, -1, -4))
npx.reshape(x, (-1, -2), reverse=True)
x.T
np.transpose(x, (0, 2, 1, 3))
np.moveaxis(x, (1, 0), (-1, 1))
np.concatenate([x, x * 2], 2)
np.concatenate([x, m], None)
np.stack([m, m * 2], 1)
np.vstack([v, i])
np.hstack([v, wild])
np.hstack([x, x * 2])
np.dstack([m, m * 2])
np.column_stack([v, m])
np.split(x, [1, 3], 1)
np.array_split(x, 3, 1)
np.hsplit(x, 2)
np.dsplit(x, [1])
np.squeeze(thin)
np.expand_dims(x, -1)
x[:, 1]
v[1]
x[:, ::-1, 1:3]
np.pad(x, ((0, 0), (0, 1), (1, 2), (3, 0)), mode='constant')
np.pad(x, ((0, 0), (0, 0), (1, 2), (3, 0)), mode='symmetric')
np.pad(m, ((2, 1), (0, 3)), mode='reflect')
np.roll(x, 5)
np.roll(x, (1, -9), (1, 3))
np.flip(x)
np.flip(x, 1)
np.tril(x, 1)
np.tril(v)
np.tile(m, 2)
np.take(x, i)
np.zeros_like(x) + x
np.full_like(m, 2, dtype='int32')
np.zeros((3,)) + np.ones((3,)) + np.arange(3) + v
np.eye(3, k=1) + np.identity(3) + v
np.broadcast_to(thin, (3, -2, 4, -2, 2))
np.diag(v, 1)
np.diagonal(x, 1, 1, 2)
npx.nonzero(i)
np.matmul(i, np.tril(v))
""".strip().splitlines()
