# What golden.h5 and outputs.h5 beside this file were made from. Never make them again.
cases:
  - {id: gemv, op: cgemv_batched, params: {batch: 2, m: 3, n: 4, trans: C, alpha: 1+2j, beta: 1, dtype: complex32}}
  - {id: 傅里叶/fft, op: fft_c2c, params: {shape: [2, 6]}, tolerance: {rtol: 1e-4, atol: 1e-4}, tags: [smoke]}
  - id: matmul
    op: cast_matmul
    params: {m: 3, k: 5, n: 4, a_dtype: float16, b_dtype: int8, matmul_dtype: int8, out_dtype: int32}
    products: ["950"]
  - {id: grouped, op: grouped_matmul_add, params: {m: 2, n: 3, group_sizes: [0, 4], dtype: bfloat16}}
  - id: indexer
    op: lightning_indexer
    params: {q_lens: [2], k_lens: [9], heads: 2, head_dim: 4, sparse_count: 4, return_value: true}
