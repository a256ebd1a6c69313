# Sizes and data at which kernels break: either side of 32 bytes and of a tile, size 1, primes, empty groups, ties.
# A case that the vendor's library cannot run on any chip is left out, so that nothing here is skipped everywhere.
seed: 11
defaults: {tags: [edges]}
cases:
  # 32 bytes are 4 complex64 or 8 complex32 elements; the library stops at 32 x 32.
  - id: gemv_rows
    op: cgemv_batched
    params: {batch: 3, n: 7}
    sweep: {m: [1, 3, 4, 5, 7, 8, 9, 31, 32], dtype: [complex64, complex32]}
  - id: gemv_columns
    op: cgemv_batched
    params: {batch: 3, m: 13}
    sweep: {n: [1, 3, 4, 5, 7, 8, 9, 31, 32], dtype: [complex64, complex32]}
  - id: gemv_transposed
    op: cgemv_batched
    params: {batch: 5, m: 17, n: 17}
    sweep: {trans: [T, C], dtype: [complex64, complex32]}
  - id: gemv_batch
    description: either side of the number of vector cores
    op: cgemv_batched
    params: {m: 1, n: 1}
    sweep: {batch: [2, 39, 40, 41, 47, 48, 49, 1009]}

  - id: fft_small
    op: fft_c2c
    sweep: {shape: [[1, 1], [3, 2], [3, 3], [3, 4], [3, 5], [1, 127], [2, 128], [2, 129], [2, 199]]}
    params: {}
  - id: fft_long
    description: lengths that reach different kernels; 32768 also overwrites its input
    op: fft_c2c
    sweep: {shape: [[2, 8192], [1, 15000], [1, 32768], [1, 39601]], forward: [true, false]}
    params: {}
  - id: fft_axes
    op: fft_c2c
    sweep: {shape: [[2, 1, 17], [2, 17, 1], [3, 31, 33], [1, 3, 5, 7], [2, 4, 1, 16]], forward: [true, false]}
    params: {}
  - id: fft_constant
    description: one bin holds everything, and the others must cancel
    op: fft_c2c
    params: {shape: [2, 1000]}
    inputs: {x: {dist: constant, value: 0.1}}

  # 32 bytes are 16 float16 or 32 int8 elements; the tiles are 64 wide.
  - id: matmul_m
    op: cast_matmul
    params: &tiled
      {m: 48, k: 96, n: 80, a_dtype: float32, b_dtype: float16, matmul_dtype: float16, out_dtype: float32,
       view_shape: [64, 64], cube_tile: [[64, 64], [64, 64], [64, 64]]}
    sweep: {m: [1, 15, 16, 17, 63, 64, 65, 131]}
  - {id: matmul_k, op: cast_matmul, params: *tiled, sweep: {k: [1, 15, 16, 17, 63, 64, 65, 4099]}}
  - {id: matmul_n, op: cast_matmul, params: *tiled, sweep: {n: [1, 15, 16, 17, 63, 64, 65, 131]}}
  - id: matmul_transposed
    op: cast_matmul
    params: {m: 17, k: 67, n: 31, a_dtype: float32, b_dtype: float32, matmul_dtype: bfloat16, out_dtype: bfloat16}
    sweep: {a_trans: [false, true], b_trans: [false, true]}
  - id: matmul_int8
    op: cast_matmul
    params: {m: 17, n: 33, a_dtype: float16, b_dtype: float16, matmul_dtype: int8, out_dtype: int32}
    sweep: {k: [1, 31, 32, 33]}
  - id: matmul_int8_wraps
    description: values outside int8 wrap around
    op: cast_matmul
    params: {m: 16, k: 64, n: 32, a_dtype: float16, b_dtype: int8, matmul_dtype: int8, out_dtype: int32}
    inputs: {a: {dist: uniform, low: -400, high: 400}}
  - id: matmul_small_values
    description: a fixed absolute tolerance would accept zeros here
    op: cast_matmul
    params: {m: 32, k: 256, n: 32, a_dtype: float16, b_dtype: float16, matmul_dtype: float32, out_dtype: float32}
    inputs: {a: {dist: normal, std: 1e-3}, b: {dist: normal, std: 1e-3}}
  - id: matmul_ones
    description: every sum is exact, so one lost term in 16,385 shows
    op: cast_matmul
    params: {m: 16, k: 16385, n: 16, a_dtype: float32, b_dtype: float16, matmul_dtype: float16, out_dtype: float32}
    inputs: {a: {dist: constant, value: 1}, b: {dist: constant, value: 1}}

  - id: grouped_empty
    op: grouped_matmul_add
    params: {m: 33, n: 17}
    sweep:
      group_sizes: [[0, 5, 19], [5, 0, 19], [5, 19, 0], [0, 0, 7], [0, 7, 0], [7, 0, 0]]
      group_list_type: [0, 1]
  - id: grouped_all_empty
    op: grouped_matmul_add
    params: {m: 16, n: 16, group_sizes: [0, 0], k: 16}
  - id: grouped_unused_rows
    op: grouped_matmul_add
    params: {m: 32, n: 48, group_sizes: [15, 17], k: 47}
    sweep: {dtype: [float16, bfloat16]}
  - id: grouped_uneven
    description: a group of one row beside long ones
    op: grouped_matmul_add
    params: {m: 31, n: 33, group_sizes: [1, 15, 16, 17, 127, 128, 129, 4099]}
    sweep: {dtype: [float16, bfloat16]}
  - id: grouped_m
    op: grouped_matmul_add
    params: {n: 24, group_sizes: [13, 29]}
    sweep: {m: [1, 15, 16, 17, 127, 128, 129]}
  - id: grouped_n
    op: grouped_matmul_add
    params: {m: 24, group_sizes: [13, 29]}
    sweep: {n: [1, 15, 16, 17, 255, 256, 257]}

  - id: indexer_around_k
    op: lightning_indexer
    params: {q_lens: [3], heads: 8, sparse_count: 64, return_value: true}
    sweep: {k_lens: [[1], [63], [64], [65], [66], [257]], sparse_mode: [0, 3]}
  - id: indexer_around_2048
    op: lightning_indexer
    params: {q_lens: [3, 3, 3], k_lens: [2047, 2049, 2053], heads: 16, return_value: true}
  - id: indexer_empty_batches
    description: no queries, no keys, and more queries than keys
    op: lightning_indexer
    params: {q_lens: [0, 2, 5, 3], k_lens: [40, 0, 3, 97], heads: 8, sparse_count: 16, return_value: true}
  - id: indexer_empty_batches_tnd
    op: lightning_indexer
    params:
      {q_lens: [0, 2, 5, 3], k_lens: [40, 0, 3, 97], heads: 8, sparse_count: 16, layout_query: TND, layout_key: TND,
       return_value: true}
  - id: indexer_padded
    op: lightning_indexer
    params: {q_lens: [1, 4], k_lens: [97, 131], q_seq: 7, k_seq: 160, heads: 24, sparse_count: 31, return_value: true}
  - id: indexer_no_lengths
    op: lightning_indexer
    params: {q_lens: [2, 2], k_lens: [131, 131], heads: 32, sparse_count: 32, pass_lengths: false}
  - id: indexer_blocks
    description: key lengths either side of a block
    op: lightning_indexer
    params: {q_lens: [2, 2, 2, 2], k_lens: [47, 48, 49, 1025], heads: 16, sparse_count: 17, layout_key: PA_BSND}
    sweep: {block_size: [16, 48, 1024], layout_query: [BSND, TND]}
  - id: indexer_float32_weights
    op: lightning_indexer
    params: {q_lens: [2], k_lens: [211], heads: 7, sparse_count: 16, weights_dtype: float32, return_value: true}
  - id: indexer_tied_at_zero
    description: with one head, ReLU leaves half of the scores at exactly 0, and the cut falls among them
    op: lightning_indexer
    params: {q_lens: [4], k_lens: [1000], heads: 1, sparse_count: 700, return_value: true}
    inputs: {weights: {dist: uniform, low: 0.5, high: 1}}
  - id: indexer_crowded
    description: all scores lie within a percent of each other
    op: lightning_indexer
    params: {q_lens: [4], k_lens: [4099], heads: 16, sparse_count: 512, dtype: float16, return_value: true}
    inputs:
      query: {dist: uniform, low: 0.9, high: 1}
      key: {dist: uniform, low: 0.97, high: 1}
      weights: {dist: uniform, low: 0.5, high: 1}
