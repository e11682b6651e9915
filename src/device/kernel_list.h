#pragma once

/// Every file of kernels. Each back end must define a function for each, so none can lack an operation:
/// `cpu::add_NAME_kernels` and `cuda::NAME_kernels::add`.
#define DIN_FOR_EACH_KERNEL_FILE(DO) \
  DO(copy)                           \
  DO(optimizer)                      \
  DO(activation)                     \
  DO(attention)                      \
  DO(auxiliary_loss)                 \
  DO(catalogue_loss)                 \
  DO(causal_attention)               \
  DO(combine)                        \
  DO(cosine)                         \
  DO(dense)                          \
  DO(dice)                           \
  DO(dropout)                        \
  DO(forest)                         \
  DO(fused_dense)                    \
  DO(gru)                            \
  DO(item_search)                    \
  DO(key)                            \
  DO(last_state)                     \
  DO(loss)                           \
  DO(mixture)                        \
  DO(number)                         \
  DO(place)                          \
  DO(pooling)                        \
  DO(retrieval)                      \
  DO(row)
