// The one list of cases that every back end runs, and the makers of its entries.
#pragma once

#include "layers/attention.h"
#include "support/operation.h"

namespace din::test {

OperationCase dice_case(Index rows, Index width);
OperationCase sigmoid_case(Index rows, Index width);
OperationCase softmax_case(const plain::Lengths& lengths);
OperationCase loss_case(Index rows);
OperationCase attention_case(const std::string& name, const plain::Lengths& lengths, Index width,
                             const AttentionSpec& spec);

std::vector<OperationCase> operation_cases();

}  // namespace din::test
