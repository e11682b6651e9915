#pragma once

/// Every file of kernels. Each back end defines `add_NAME_kernels` for each, so none can lack an operation.
#define DIN_FOR_EACH_KERNEL_FILE(DO) \
  DO(copy)                           \
  DO(optimizer)                      \
  DO(activation)                     \
  DO(attention)                      \
  DO(auxiliary_loss)                 \
  DO(combine)                        \
  DO(dense)                          \
  DO(dice)                           \
  DO(dropout)                        \
  DO(forest)                         \
  DO(gru)                            \
  DO(loss)                           \
  DO(number)                         \
  DO(pooling)                        \
  DO(retrieval)                      \
  DO(row)
