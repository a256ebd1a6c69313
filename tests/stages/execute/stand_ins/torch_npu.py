"""Stands in for torch_npu, with the schemas of its op_plugin_functions.yaml."""

import os

import torch

if not os.environ.get("ASCEND_HOME_PATH"):
    raise ImportError("libhccl.so: cannot open shared object file: No such file or directory")

from fake_npu import IS_950, Queue, allocate, launched, operator

__version__ = os.environ.get("FAKE_TORCH_NPU", "2.13.0")
npu = torch.npu
_library = torch.library.Library("npu", "DEF")
_LIST_TYPE = "" if __version__ == "2.7.1.post2" else ", int? group_list_type=0"


@operator(
    _library,
    "npu_grouped_matmul_add_(Tensor(a!) self, Tensor x, Tensor weight, Tensor group_list, *, bool transpose_x=True, "
    f"bool transpose_weight=False, int group_type=2{_LIST_TYPE}) -> Tensor(a!)",
)
def _grouped(self, x, weight, group_list, *, transpose_x=True, transpose_weight=False, group_type=2, group_list_type=0):
    assert (transpose_x, transpose_weight, group_type) == (True, False, 2)
    assert (self.dtype, group_list.dtype, x.dtype) == (torch.float32, torch.int64, weight.dtype)
    assert self.ndim == 3 or not IS_950
    if launched("grouped_matmul_add"):
        ends = group_list.cumsum(0) if group_list_type == 1 and IS_950 else group_list  # dropped on A2 and A3
        start = 0
        for group, end in zip(self.view(len(ends), x.shape[1], -1), ends.tolist(), strict=True):
            group += torch.einsum("km,kn->mn", x[start:end].float(), weight[start:end].float())
            start = end
    return self


@operator(
    _library,
    "npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, Tensor? actual_seq_lengths_query=None, "
    'Tensor? actual_seq_lengths_key=None, Tensor? block_table=None, str layout_query="BSND", str layout_key="BSND", '
    "int sparse_count=2048, int sparse_mode=3, int pre_tokens=9223372036854775807, "
    "int next_tokens=9223372036854775807, bool return_value=False) -> (Tensor, Tensor)",
)
def _indexer(
    query,
    key,
    weights,
    *,
    actual_seq_lengths_query=None,
    actual_seq_lengths_key=None,
    block_table=None,
    layout_query="BSND",
    layout_key="BSND",
    sparse_count=2048,
    sparse_mode=3,
    return_value=False,
):
    paged = layout_key == "PA_BSND"
    assert (block_table is not None) == paged and not (paged and return_value)
    lengths = (actual_seq_lengths_query, actual_seq_lengths_key, block_table)
    assert all(item is None or item.dtype == torch.int32 for item in lengths)
    shape = (*query.shape[:-2], 1, sparse_count)
    indices, values = allocate(shape, torch.int32), allocate(shape, query.dtype)
    if launched("lightning_indexer"):
        indices.fill_(-1), values.fill_(-torch.inf)
        for batch in range(len(query) if layout_query == "BSND" else len(actual_seq_lengths_query)):
            rows, heads, top, top_values = (
                _sequence(item, actual_seq_lengths_query, layout_query, batch)
                for item in (query, weights, indices, values)
            )
            keys = _sequence(key, actual_seq_lengths_key, layout_key, batch, block_table)[:, 0].float()
            for i, row in enumerate(rows):
                seen = keys[: max(0, len(keys) - len(rows) + i + 1)] if sparse_mode == 3 else keys
                scores = ((seen @ row.float().T).clamp(min=0) * heads[i].float()).sum(1)
                best = scores.argsort(descending=True, stable=True)[:sparse_count]
                best = best.sort().values if IS_950 else best  # the 950 does not sort by score
                top[i, 0, : len(best)], top_values[i, 0, : len(best)] = best, scores[best]
    return indices, values if return_value else allocate((0,), query.dtype)


def _sequence(tensor, lengths, layout, batch, table=None):
    if layout == "TND":
        return tensor[lengths[batch - 1] if batch else 0 : lengths[batch]]
    if layout == "BSND":
        return tensor[batch, : None if lengths is None else lengths[batch]]
    positions = torch.arange(lengths[batch])
    return tensor[table[batch, positions // tensor.shape[1]], positions % tensor.shape[1]]


def fault():
    """Not the vendor's: lets a test's kernel fail on the device."""
    Queue.fail("error code is 507015")


npu_grouped_matmul_add_ = torch.ops.npu.npu_grouped_matmul_add_
npu_lightning_indexer = torch.ops.npu.npu_lightning_indexer
