# One tiny case per operator, within the vendor's limits on every chip that has the operator.
cases:
  - {id: cgemv_batched, op: cgemv_batched, params: {batch: 3, m: 16, n: 8}}
  - {id: fft_c2c, op: fft_c2c, params: {shape: [2, 128]}}
  - id: cast_matmul
    op: cast_matmul
    params: {m: 128, k: 128, n: 128, a_dtype: float32, b_dtype: float16, matmul_dtype: float16, out_dtype: float16}
  - {id: grouped_matmul_add, op: grouped_matmul_add, params: {m: 32, n: 32, group_sizes: [32, 32]}}
  - {id: lightning_indexer, op: lightning_indexer, params: {q_lens: [2], k_lens: [256], heads: 16, sparse_count: 64}}
