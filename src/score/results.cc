#include "score/results.h"

#include "core/log.h"

namespace din {

void collect(Team& team, const std::string& own, const std::function<void(const std::string&)>& use) {
  team.lead(
      [&] {
        for (const std::string& part : team.ask("")) use(part);
      },
      [&](const std::string&) { return own; });
}

ResultFile::ResultFile(const ResultOptions& options, const ResultColumns& columns, Team& team) : team_(team) {
  team.lead([&] {
    encoder_ = make_encoder(options.output, options.format, columns, options.raw);
    file_.emplace(options.output);
  });
}

void ResultFile::write(const std::string& cells, Index input_rows) {
  collect(team_, cells, [&](const std::string& part) {
    std::string bytes;
    encoder_->add(part, bytes);
    status_.clear();  // the output may be the same terminal
    file_->write(bytes);
  });
  input_rows_ += input_rows;
  status_.show(
      fmt::format("{} rows, {:.0f} rows/s", input_rows_, static_cast<double>(input_rows_) / running_.seconds()));
}

void ResultFile::write_shared(Index input_rows, Index slice, const std::function<std::string(Index, Index)>& cells_of) {
  for (Index first = 0; first < input_rows; first += slice * team_.size()) {
    const Index rows = std::min(slice * team_.size(), input_rows - first);
    const auto edge = [&](Index rank) { return first + rows * rank / team_.size(); };
    std::string cells;
    team_.together([&] { cells = cells_of(edge(team_.rank()), edge(team_.rank() + 1)); });
    write(cells, rows);
  }
}

void ResultFile::commit(std::string_view done) {
  status_.clear();
  team_.lead([&] {
    std::string bytes;
    encoder_->add("", bytes);  // a header, if there was no row
    encoder_->finish(bytes);
    file_->write(bytes);
    file_->commit();
  });
  log_info("{} {} rows in {:.2f} s", done, input_rows_, running_.seconds());
}

}  // namespace din
