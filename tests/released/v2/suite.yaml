# What golden.h5 and outputs.h5 beside this file were made from. Never make them again.
cases:
  - {id: gemv, op: cgemv_batched, params: {batch: 2, m: 3, n: 4, trans: C, alpha: 1+2j, beta: 1, dtype: complex32}}
  - {id: 归一化/norm, op: add_rms_norm, params: {rows: 3, hidden: 17, dtype: bfloat16}, stress: [large, sliced, state]}
  - {id: softmax, op: softmax, params: {rows: 2, columns: 9, dtype: float16}, tolerance: {standard: mixed-b}}
  - {id: quant, op: dynamic_quant, params: {rows: 3, hidden: 40, dtype: float16}, stress: [equal]}
  - {id: matmul, op: quant_matmul, params: {m: 2, k: 5, n: 3, dtype: float16}}
  - {id: gating, op: moe_gating_top_k, params: {tokens: 4, experts: 8, k: 2, dtype: bfloat16}, stress: [equal]}
  - id: indexer
    op: lightning_indexer
    params: {q_lens: [2], k_lens: [9], heads: 2, head_dim: 4, sparse_count: 4, return_value: true}
