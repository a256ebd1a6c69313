"""The torch half of `grouped_matmul_add`."""

from itertools import pairwise
from typing import Any

from torch import Tensor

ASCEND_API = "torch_npu.npu_grouped_matmul_add_"


def plain(x: Tensor, weight: Tensor, group_list: Tensor, y: Tensor, group_list_type: int) -> None:
    ends = (group_list.cumsum(0) if group_list_type else group_list).tolist()
    groups = y.view(len(ends), x.shape[1], weight.shape[1])
    for group, (start, stop) in zip(groups, pairwise([0, *ends]), strict=True):
        if start < stop:
            group += x[start:stop].float().T @ weight[start:stop].float()


def ascend(x: Tensor, weight: Tensor, group_list: Tensor, y: Tensor, group_list_type: int) -> Any:
    import torch_npu

    # torch-npu 2.7.1 lacks the keyword, so its default goes unsaid.
    list_type = {"group_list_type": group_list_type} if group_list_type else {}
    return torch_npu.npu_grouped_matmul_add_(
        y, x, weight, group_list, transpose_x=True, transpose_weight=False, group_type=2, **list_type
    )
