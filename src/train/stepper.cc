#include "train/stepper.h"

#include "tables/rows.h"

namespace din {

Stepper::Stepper(const Weights& weights, const OptimizerSpec& spec, bool recomputes, ThreadPool& pool)
    : weights_(weights),
      rule_(spec.rule()),
      clip_norm_(static_cast<float>(spec.clip_norm)),
      gradients_(Buffer::zeros(weights.backend(), float_bytes(weights.parameters().size()))),
      dense_state_(Buffer::zeros(weights.backend(), float_bytes(rule_.slots() * weights.parameters().size()))),
      tally_(Buffer::zeros(weights.backend(), sizeof(Losses))),
      runner_(weights, recomputes ? Mode::kRecomputing : Mode::kTraining, pool,
              [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }) {
  for (std::size_t bank = 0; bank < weights.network().tables().banks.size(); ++bank) {
    bank_states_.push_back(Buffer::zeros(weights.backend(), float_bytes(rule_.slots() * weights.bank(bank).size())));
  }
}

Losses Stepper::losses() const {
  Losses tally;
  weights_.backend().download(&tally, tally_.as<void>(), sizeof tally);
  return tally;
}

void Stepper::clear_losses() { weights_.backend().zero(tally_.as<void>(), tally_.bytes()); }

Stepper::RowGradients Stepper::sum_row_gradients(Recorder& recorder, const PlacedBatch& batch, std::size_t bank,
                                                 Place of_keys) const {
  const Output table = weights_.bank(bank);
  const Index keys = batch.layout.banks[bank].count;
  const Index capacity = std::min(keys, table.rows);
  const RowGradients result{recorder.reserve(sizeof(std::int32_t)), recorder.reserve(float_bytes(keys + 1)),
                            recorder.reserve(float_bytes(capacity * table.width)), capacity};
  const KeyGroups groups{recorder.use<std::int32_t>(result.count), recorder.use<std::uint32_t>(result.rows),
                         recorder.temporary<std::int32_t>(keys + 1), recorder.temporary<std::int32_t>(keys + 1)};
  recorder.launch(GroupKeys{batch.keys(bank), keys, static_cast<std::uint32_t>(table.rows), groups});
  recorder.launch(SumRowGradients{groups,
                                  {recorder.use<float>(of_keys), keys, table.width},
                                  {recorder.use<float>(result.sums), capacity, table.width, groups.count}});
  recorder.end_stage();
  return result;
}

const float* Stepper::clip(Recorder& recorder, const std::vector<Update>& updates) const {
  auto* norms = recorder.temporary<double>(std::ssize(updates));
  auto* scale = recorder.temporary<float>(1);
  for (std::size_t part = 0; part < updates.size(); ++part)
    recorder.launch(SquaredNorm{updates[part].gradient, norms + part});
  recorder.launch(ClipScale{norms, std::ssize(updates), clip_norm_, scale});
  return scale;
}

void Stepper::record(Recorder& recorder, const PlacedBatch& batch) const {
  const BatchHeader* header = batch.header();
  const Network& network = weights_.network();
  std::vector<Value> losses = network.outputs().auxiliary_losses;
  losses.push_back(network.loss());
  const auto is_click = [&](Value loss) { return loss.id == network.loss().id; };
  BatchPass pass(recorder, weights_, batch, gradients_.as<float>());
  pass.forward(losses);
  for (const Value& loss : losses) pass.seed(loss, is_click(loss) ? 1 : network.auxiliary_weight());
  pass.backward();
  for (const Value& loss : losses) {
    auto* tallies = tally_.as<Losses>();
    pass.launch(TallyLoss{pass.read(loss), batch.layout.extents.rows, &header->step,
                          is_click(loss) ? &tallies->click : &tallies->auxiliary});
  }

  std::vector<RowGradients> of_banks;
  for (std::size_t bank = 0; bank < bank_states_.size(); ++bank) {
    of_banks.push_back(sum_row_gradients(recorder, batch, bank, pass.key_gradients(bank)));
  }

  const auto update_of = [&](const Rates& rates, Input gradient, const std::uint32_t* rows, Output target,
                             const Buffer& state) {
    return Update{
        rule_, &rates, nullptr, gradient, rows, target, {state.as<float>(), target.rows, rule_.slots() * target.width}};
  };
  const Output dense = weights_.parameters();
  std::vector updates{
      update_of(header->rates.dense, {gradients_.as<float>(), dense.rows, dense.width}, nullptr, dense, dense_state_)};
  for (std::size_t bank = 0; bank < of_banks.size(); ++bank) {
    const RowGradients& summed = of_banks[bank];
    const Input gradient{recorder.use<float>(summed.sums), summed.capacity, weights_.bank(bank).width,
                         recorder.use<std::int32_t>(summed.count)};
    updates.push_back(update_of(header->rates.tables, gradient, recorder.use<std::uint32_t>(summed.rows),
                                weights_.bank(bank), bank_states_[bank]));
  }
  const float* scale = clip_norm_ > 0 ? clip(recorder, updates) : nullptr;
  for (Update& update : updates) {
    update.gradient_scale = scale;
    recorder.launch(update);
  }
}

}  // namespace din
