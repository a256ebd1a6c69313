cases:
  - id: gemv
    op: cgemv_batched
    params: {batch: 3, m: 8, n: 8}
    sweep: {trans: [N, T, C], dtype: [complex64, complex32]}
  - {id: gemv_oblong, op: cgemv_batched, params: {batch: 2, m: 5, n: 3}}
  - {id: gemv_oblong_c, op: cgemv_batched, params: {batch: 2, m: 5, n: 3, trans: C}}
  - {id: gemv_scaled, op: cgemv_batched, params: {batch: 2, m: 4, n: 4, alpha: 2, beta: 0.5}}
  - {id: fft, op: fft_c2c, params: {shape: [2, 4, 6, 10]}, sweep: {forward: [true, false]}}
  - {id: fft_long, op: fft_c2c, params: {shape: [1, 32768]}}
  - {id: fft_a3_only, op: fft_c2c, params: {shape: [2, 16]}, products: [a3]}
  - id: matmul
    op: cast_matmul
    params: {m: 160, k: 64, n: 144, a_dtype: float32, b_dtype: float32, matmul_dtype: bfloat16, out_dtype: float32}
    sweep: {a_trans: [true, false], b_trans: [true, false]}
  - id: matmul_int
    op: cast_matmul
    params: {m: 32, k: 64, n: 32, a_dtype: float16, b_dtype: int8, matmul_dtype: int8, out_dtype: int32}
  - {id: offsets, op: grouped_matmul_add, params: {m: 8, n: 16, k: 40, group_sizes: [9, 0, 20]}}
  - id: sizes
    op: grouped_matmul_add
    params: {m: 8, n: 16, group_sizes: [9, 5, 20], group_list_type: 1, dtype: bfloat16}
  - id: indexer
    op: lightning_indexer
    params: {q_lens: [2, 5, 3], k_lens: [70, 3, 0], heads: 8, sparse_count: 16, return_value: true}
    sweep: {sparse_mode: [0, 3]}
  - id: indexer_tnd
    op: lightning_indexer
    params: {q_lens: [2, 5], k_lens: [70, 33], heads: 8, sparse_count: 16, layout_query: TND, block_size: 16}
    sweep: {layout_key: [TND, PA_BSND]}
