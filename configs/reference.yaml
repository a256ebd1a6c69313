# The cases of the vendor's own tests. They pass under both `auto` and `--standard vendor`.
seed: 7
defaults: {tags: [reference]}
cases:
  # torch_sip: batched complex GEMV
  - id: gemv_n
    op: cgemv_batched
    params: {batch: 3, m: 16, n: 8}
    sweep: {dtype: [complex64, complex32]}
    products: [a2, a3]
  - id: gemv_c
    op: cgemv_batched
    params: {batch: 2, m: 32, n: 32, trans: C}
    sweep: {dtype: [complex64, complex32]}
    products: [a2, a3]
  - id: gemv_t_complex64
    op: cgemv_batched
    params: {batch: 2, m: 32, n: 32, trans: T}
    products: [a2, a3]
  - id: gemv_t_complex32
    op: cgemv_batched
    params: {batch: 4, m: 32, n: 32, trans: T, dtype: complex32}
    products: [a2, a3]

  # torch_sip: complex FFT
  - {id: fft_1d, op: fft_c2c, params: {shape: [16, 1024]}, sweep: {forward: [true, false]}}
  - {id: fft_2d, op: fft_c2c, params: {shape: [8, 4, 1024]}, sweep: {forward: [true, false]}}
  - {id: fft_3d, op: fft_c2c, params: {shape: [2, 16, 32, 64]}, sweep: {forward: [true, false]}}

  # PyPTO: cast, then matmul
  - id: CM01
    op: cast_matmul
    description: b is cast from float32 to float16
    params:
      {m: 128, k: 512, n: 128, a_dtype: float16, b_dtype: float32, matmul_dtype: float16, out_dtype: float16,
       b_trans: true, view_shape: [64, 320], cube_tile: [[64, 64], [80, 80], [320, 320]],
       a_vec_tile: [384, 80], b_vec_tile: [640, 128]}
    products: ["950"]
  - id: CM02
    op: cast_matmul
    description: a is cast from float16 to int8. It spans int8, whereas the vendor's values all truncate to zero.
    params:
      {m: 16, k: 256, n: 256, a_dtype: float16, b_dtype: int8, matmul_dtype: int8, out_dtype: int32,
       view_shape: [176, 128], cube_tile: [[176, 176], [128, 128], [128, 128]],
       a_vec_tile: [88, 64], b_vec_tile: [128, 128]}
    products: ["950"]
  - id: CM03
    op: cast_matmul
    description: both operands are cast from float16 to float32
    params:
      {m: 128, k: 224, n: 224, a_dtype: float16, b_dtype: float16, matmul_dtype: float32, out_dtype: float32,
       view_shape: [128, 128], cube_tile: [[128, 128], [32, 32], [128, 128]],
       a_vec_tile: [64, 32], b_vec_tile: [32, 64]}
    products: ["950"]

  # torch_npu: grouped matmul, added in place
  - id: grouped_vendor
    op: grouped_matmul_add
    description: y is 2-D, as in the vendor's test, which 950 refuses
    params: {m: 256, n: 256, group_sizes: [256, 256], y_shape: [512, 256]}
    products: [a2, a3]
  - id: grouped_3d
    op: grouped_matmul_add
    description: the same case in the shape that every chip takes
    params: {m: 256, n: 256, group_sizes: [256, 256]}

  # torch_npu: lightning indexer
  - id: li_default_a2
    op: lightning_indexer
    params:
      q_lens: [3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3]
      k_lens: [3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3016, 3072]
      heads: 16
      layout_key: PA_BSND
      block_num: 469
    inputs: {weights: {dist: uniform, low: -130, high: 130}}
  - id: li_bsnd
    op: lightning_indexer
    params: {q_lens: [2, 3], k_lens: [129, 257], heads: 16}
    sweep: {dtype: [bfloat16, float16], sparse_mode: [0, 3]}
  - id: li_tnd
    op: lightning_indexer
    description: the kernel gets the cumulative lengths [2, 5] and [129, 386]
    params: {q_lens: [2, 3], k_lens: [129, 257], heads: 16, layout_query: TND, layout_key: TND}
    sweep: {dtype: [bfloat16, float16], sparse_mode: [0, 3]}
  - id: li_paged
    op: lightning_indexer
    params: {q_lens: [2, 3], k_lens: [129, 257], heads: 16, layout_key: PA_BSND, block_num: 5}
    sweep: {layout_query: [BSND, TND], dtype: [bfloat16, float16], sparse_mode: [0, 3]}
  - id: li_key_length
    op: lightning_indexer
    params: {q_lens: [1], heads: 16, layout_key: PA_BSND}
    sweep: {k_lens: [[127], [128], [129], [2047], [2048], [2049], [4096]], dtype: [bfloat16, float16]}
  - id: li_count
    op: lightning_indexer
    params: {q_lens: [1], k_lens: [4096], heads: 16, layout_key: PA_BSND, block_num: 32}
    sweep: {sparse_count: [1, 64, 128, 129, 2047], dtype: [bfloat16, float16]}
  - id: li_all_tied
    op: lightning_indexer
    description: every score is the same, so any 2,048 different keys are right
    params: {q_lens: [1], k_lens: [4096], heads: 16, return_value: true}
    sweep: {dtype: [bfloat16, float16]}
    inputs:
      query: {dist: constant, value: 1}
      key: {dist: constant, value: 1}
      weights: {dist: constant, value: 1}
  - id: li_spare_column
    op: lightning_indexer
    params: {q_lens: [2, 3], k_lens: [129, 257], heads: 16, layout_key: PA_BSND, sparse_mode: 0, table_width: 4}
  - id: li_64_heads_bsnd
    op: lightning_indexer
    params: {q_lens: [1], k_lens: [8192], heads: 64, layout_key: PA_BSND, block_size: 256}
    inputs:
      query: {dist: uniform, low: -10, high: 10}
      key: {dist: uniform, low: -10, high: 10}
  - id: li_64_heads_tnd
    op: lightning_indexer
    params:
      {q_lens: [1, 2, 2], k_lens: [8192, 8192, 8192], heads: 64, layout_query: TND, layout_key: PA_BSND, block_size: 256}
    inputs:
      query: {dist: uniform, low: -10, high: 10}
      key: {dist: uniform, low: -10, high: 10}
