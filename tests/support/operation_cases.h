// The one list of cases that every back end runs, and the makers of its entries.
#pragma once

#include "layers/attention.h"
#include "layers/fused_dense.h"
#include "layers/gru.h"
#include "support/operation.h"

namespace din::test {

/// Returns the lengths of so many histories, drawn evenly from 0 to `longest`.
plain::Lengths many_short(Index rows, Index longest);

OperationCase fused_dense_case(Prelude prelude, const plain::Lengths& lengths, Index inputs, Index outputs);
OperationCase causal_attention_case(const plain::Lengths& lengths, Index heads, Index head_width);
OperationCase dice_case(Index rows, Index width);
OperationCase sigmoid_case(Index rows, Index width);
OperationCase softmax_case(const plain::Lengths& lengths);
OperationCase loss_case(Index rows);
OperationCase catalogue_loss_case(Index rows, Index rows_a_click, Index items, Index width, bool has_weights = false);
OperationCase attention_case(const std::string& name, const plain::Lengths& lengths, Index width,
                             const AttentionSpec& spec);
OperationCase gru_case(const std::string& name, const plain::Lengths& lengths, Index inputs, const GruSpec& spec,
                       bool only_last);
OperationCase auxiliary_case(const std::string& name, const plain::Lengths& lengths, Index hidden, Index width,
                             const std::vector<Index>& widths);

std::vector<OperationCase> operation_cases();

}  // namespace din::test
