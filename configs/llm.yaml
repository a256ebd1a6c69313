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
    params: {rows: 33, hidden: 67, dtype: bfloat16}
    inputs: {x: &quiet {dist: normal, std: 0.001}}
  - {id: add_rms_norm, op: add_rms_norm, tags: [small], params: {rows: 33, hidden: 1001}, sweep: *floats}
  - id: add_rms_norm_quiet
    op: add_rms_norm
    tags: [small]
    params: {rows: 33, hidden: 67, dtype: bfloat16}
    inputs: {x: *quiet, residual: *quiet}
  - {id: layer_norm, op: layer_norm, tags: [small], params: {rows: 33, hidden: 1001}, sweep: *floats}
  - id: layer_norm_quiet
    op: layer_norm
    tags: [small]
    params: {rows: 33, hidden: 67, dtype: bfloat16}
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
    description: a full block, a key more, and several blocks
    op: paged_attention
    tags: [small]
    params: {k_lens: [16, 17, 131, 47, 32], heads: 12, kv_heads: 2, head_dim: 48, block_size: 16}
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

  # Whole blocks and many rows; rows shorter than 32 bytes; and one row, where allowed too long for on-chip memory.
  - {id: rms_norm_whole, op: rms_norm, tags: [small], params: &whole {rows: 130, hidden: 256, dtype: bfloat16}}
  - {id: rms_norm_short, op: rms_norm, tags: [small], params: &short {rows: 67, hidden: 7, dtype: float16}}
  - {id: rms_norm_long, op: rms_norm, tags: [small], params: &long {rows: 1, hidden: 131101, dtype: float16}}
  - {id: add_rms_norm_whole, op: add_rms_norm, tags: [small], params: *whole}
  - {id: add_rms_norm_short, op: add_rms_norm, tags: [small], params: *short}
  - {id: add_rms_norm_long, op: add_rms_norm, tags: [small], params: *long}
  - {id: layer_norm_whole, op: layer_norm, tags: [small], params: *whole}
  - {id: layer_norm_short, op: layer_norm, tags: [small], params: *short}
  - {id: layer_norm_long, op: layer_norm, tags: [small], params: *long}
  - {id: swiglu_whole, op: swiglu, tags: [small], params: *whole}
  - {id: swiglu_short, op: swiglu, tags: [small], params: *short}
  - {id: swiglu_long, op: swiglu, tags: [small], params: *long}
  - {id: dynamic_quant_whole, op: dynamic_quant, tags: [small], params: *whole}
  - {id: dynamic_quant_short, op: dynamic_quant, tags: [small], params: *short}
  - {id: dynamic_quant_long, op: dynamic_quant, tags: [small], params: *long}
  - {id: softmax_whole, op: softmax, tags: [small], params: {rows: 130, columns: 256, dtype: bfloat16}}
  - {id: softmax_short, op: softmax, tags: [small], params: {rows: 67, columns: 7, dtype: float16}}
  - {id: softmax_long, op: softmax, tags: [small], params: {rows: 1, columns: 65551, dtype: float32}}
  - {id: rotary_whole, op: rotary_embedding, tags: [small], params: {tokens: 1, heads: 1, dtype: float16}}
  - {id: rotary_short, op: rotary_embedding, tags: [small],
     params: {tokens: 33, heads: 3, head_dim: 6, dtype: float16}}
  - {id: attention_whole, op: attention, tags: [small],
     params: {q_lens: [256], k_lens: [256], heads: 2, kv_heads: 1, dtype: bfloat16}}
  - {id: attention_short, op: attention, tags: [small],
     params: {q_lens: [19], k_lens: [19], heads: 2, kv_heads: 2, head_dim: 7, dtype: float16}}
  - {id: attention_one, op: attention, tags: [small],
     params: {q_lens: [1], k_lens: [1031], heads: 1, kv_heads: 1, dtype: float16}}
  - {id: paged_short, op: paged_attention, tags: [small],
     params: {k_lens: [1, 2, 5], heads: 4, kv_heads: 4, head_dim: 16, dtype: float16}}
  - {id: paged_one, op: paged_attention, tags: [small],
     params: {k_lens: [1031], heads: 1, kv_heads: 1, dtype: float16}}
  - {id: quant_matmul_whole, op: quant_matmul, tags: [small], params: {m: 128, k: 256, n: 128, dtype: bfloat16}}
  - {id: quant_matmul_short, op: quant_matmul, tags: [small], params: {m: 1, k: 7, n: 13, dtype: float16}}
  - {id: grouped_matmul_whole, op: grouped_matmul, tags: [small],
     params: {group_sizes: [64, 128], k: 256, n: 128, dtype: float32}}
  - {id: grouped_matmul_short, op: grouped_matmul, tags: [small],
     params: {group_sizes: [0, 1], k: 7, n: 13, dtype: float16}}
  - {id: gating_whole, op: moe_gating_top_k, tags: [small], params: {tokens: 1, experts: 256, k: 16, dtype: float32}}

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
