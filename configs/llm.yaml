# The operators of language models. `--tag small` takes seconds; `--tag model` has the sizes of open models.
seed: 16
cases:
  # Small and ragged: no size is a multiple of 32 bytes or of a tile, unless the vendor's kernel needs one.
  - id: rms_norm
    op: rms_norm
    tags: [small]
    params: {rows: 33, hidden: 1001}
    sweep: &floats {dtype: [float16, bfloat16, float32]}
  - id: rms_norm_quiet
    description: eps is as large as the mean square, so that its place and size matter
    op: rms_norm
    tags: [small]
    params: {rows: 5, hidden: 67, dtype: bfloat16}
    inputs: {x: &quiet {dist: normal, std: 0.001}}
  - {id: add_rms_norm, op: add_rms_norm, tags: [small], params: {rows: 33, hidden: 1001}, sweep: *floats}
  - id: add_rms_norm_quiet
    op: add_rms_norm
    tags: [small]
    params: {rows: 5, hidden: 67, dtype: bfloat16}
    inputs: {x: *quiet, residual: *quiet}
  - {id: layer_norm, op: layer_norm, tags: [small], params: {rows: 33, hidden: 1001}, sweep: *floats}
  - id: layer_norm_quiet
    op: layer_norm
    tags: [small]
    params: {rows: 5, hidden: 67, dtype: bfloat16}
    inputs: {x: {dist: normal, std: 0.003}}
  - {id: swiglu, op: swiglu, tags: [small], params: {rows: 33, hidden: 301}, sweep: *floats}
  - {id: softmax, op: softmax, tags: [small], params: {rows: 33, columns: 301}, sweep: *floats}
  - id: softmax_negative
    description: padding that counts as 0 would outweigh every logit
    op: softmax
    tags: [small]
    params: {rows: 5, columns: 67, dtype: float16}
    inputs: {x: {dist: normal, mean: -20}}
  - id: rotary
    op: rotary_embedding
    tags: [small]
    params: {tokens: 33, heads: 3, head_dim: 70}
    sweep: {pairing: [half, interleave], dtype: [float16, bfloat16, float32]}

  - id: attention
    description: a prompt, an empty sequence, a step of decoding, and a chunk after cached keys
    op: attention
    tags: [small]
    params: {q_lens: [37, 0, 1, 19], k_lens: [37, 0, 131, 70], heads: 6, kv_heads: 2, head_dim: 40}
    sweep: *floats
  - id: attention_cross
    op: attention
    tags: [small]
    params: {q_lens: [35, 3], k_lens: [9, 131], heads: 3, kv_heads: 3, head_dim: 72, causal: false, scale: 0.2,
             dtype: float16}
  - id: paged
    description: one key, a full block, a key more, and several blocks
    op: paged_attention
    tags: [small]
    params: {k_lens: [1, 16, 17, 131], heads: 6, kv_heads: 2, head_dim: 48, block_size: 16}
    sweep: &halves {dtype: [float16, bfloat16]}

  - id: dynamic_quant
    op: dynamic_quant
    tags: [small]
    params: {rows: 33, hidden: 1001}
    sweep: {smoothed: [false, true], dtype: [float16, bfloat16]}
  - {id: quant_matmul, op: quant_matmul, tags: [small], params: {m: 33, k: 301, n: 71, biased: true}, sweep: *halves}
  - id: quant_matmul_nd
    op: quant_matmul
    tags: [small]
    params: {m: 3, k: 1001, n: 45, weight_format: ND, dtype: float16}
  - id: grouped_matmul
    op: grouped_matmul
    tags: [small]
    params: {group_sizes: [0, 17, 1, 0, 47], k: 301, n: 71}
    sweep: {group_list_type: [0, 1], dtype: [float16, bfloat16]}
  - {id: gating_softmax, op: moe_gating_top_k, tags: [small], params: {tokens: 67, experts: 61, k: 6}, sweep: *floats}
  - id: gating_grouped
    op: moe_gating_top_k
    tags: [small]
    params: {tokens: 67, experts: 65, k: 6, scoring: sigmoid, biased: true, groups: 5, kept_groups: 2, scale: 2.5}
    sweep: {group_score: [max, top2], dtype: [bfloat16, float32]}

  # One layer of each model, on one card, for a prompt of 2,048 tokens or a step of decoding.
  - {id: llama3_8b_rms_norm, op: rms_norm, tags: &llama [model, llama3-8b],
     params: &llama_norm {rows: 2048, hidden: 4096, eps: 1e-5, dtype: bfloat16}}
  - {id: llama3_8b_add_rms_norm, op: add_rms_norm, tags: *llama, params: *llama_norm}
  - {id: llama3_8b_rotary, op: rotary_embedding, tags: *llama, params: {tokens: 2048, heads: 32, dtype: bfloat16}}
  - {id: llama3_8b_prefill, op: attention, tags: *llama,
     params: {q_lens: [2048], k_lens: [2048], heads: 32, kv_heads: 8, dtype: bfloat16}}
  - {id: llama3_8b_decode, op: paged_attention, tags: *llama,
     params: {k_lens: [8192, 4097, 2000, 1023, 517, 128, 33, 1], heads: 32, kv_heads: 8, dtype: bfloat16}}
  - {id: llama3_8b_swiglu, op: swiglu, tags: *llama, params: {rows: 2048, hidden: 14336, dtype: bfloat16}}
  - {id: llama3_8b_quant, op: dynamic_quant, tags: *llama, params: {rows: 2048, hidden: 4096, dtype: bfloat16}}
  - {id: llama3_8b_w8a8, op: quant_matmul, tags: *llama, params: {m: 128, k: 4096, n: 6144, dtype: bfloat16}}
  - {id: llama3_8b_vocabulary, op: softmax, tags: *llama, params: {rows: 32, columns: 128256, dtype: float32}}

  - {id: gpt2_xl_layer_norm, op: layer_norm, tags: [model, gpt2-xl], params: {rows: 1024, hidden: 1600, dtype: float16}}

  - {id: qwen3_30b_gating, op: moe_gating_top_k, tags: &qwen [model, qwen3-30b-a3b],
     params: {tokens: 2048, experts: 128, k: 8, dtype: bfloat16}}
  - {id: qwen3_30b_prefill, op: attention, tags: *qwen,
     params: {q_lens: [1024, 700, 324], k_lens: [1024, 700, 2372], heads: 32, kv_heads: 4, dtype: bfloat16}}
  - id: qwen3_30b_experts
    description: 16 of the 128 experts
    op: grouped_matmul
    tags: *qwen
    params: {group_sizes: [131, 0, 260, 97, 1, 128, 190, 64, 305, 17, 142, 88, 211, 129, 33, 252], k: 2048, n: 1536,
             dtype: bfloat16}

  - {id: deepseek_v3_rms_norm, op: add_rms_norm, tags: &deepseek [model, deepseek-v3],
     params: {rows: 2048, hidden: 7168, dtype: bfloat16}}
  - {id: deepseek_v3_rotary, op: rotary_embedding, tags: *deepseek,
     params: {tokens: 2048, heads: 128, head_dim: 64, pairing: interleave, dtype: bfloat16}}
  - {id: deepseek_v3_gating, op: moe_gating_top_k, tags: *deepseek,
     params: {tokens: 2048, experts: 256, k: 8, scoring: sigmoid, biased: true, groups: 8, kept_groups: 4,
              group_score: top2, scale: 2.5, dtype: float32}}
  - id: deepseek_v3_experts
    description: 4 of the 256 experts
    op: grouped_matmul
    tags: *deepseek
    params: {group_sizes: [71, 0, 130, 55], k: 7168, n: 4096, dtype: bfloat16}
