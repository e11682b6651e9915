#include "server/purge.h"

#include <fmt/format.h>

#include <set>

#include "core/log.h"
#include "data/events/posted_attributes.h"
#include "data/formats/journal_parts.h"
#include "io/drafts.h"
#include "score/saved_model.h"
#include "server/journal.h"
#include "server/json_body.h"

namespace din {
namespace {

/// Returns the numbers of a block's lines that hold a forgotten past.
std::set<Index> forgotten_events(const TextBlock& block, const Path& file, const LogSpec& spec,
                                 const ForgottenUsers& users) {
  const LogFile& log = spec.logs[kMainLog];
  ReadOptions read = log.read;
  read.where.clear();
  EventLines lines(spec.time_format);
  std::set<Index> numbers;
  const std::vector<WantedColumn> wanted{{log.keys[EventLines::kUser]}, {log.keys[EventLines::kTime], false}};
  for_records(*json_lines_opener(file.string(), block.text, read, block.first_line)(wanted), [&](Record& record) {
    const ForgottenUsers::Past* past = users.find(id_of_cell(record, 0, record.cells[0]));
    if (past != nullptr && past->holds(lines.time(record, 1).value_or(-kEndOfTime), true))
      numbers.insert(record.line());
  });
  return numbers;
}

/// Returns the numbers of the lines that set a user's columns before the user was forgotten.
std::set<Index> forgotten_attributes(const Path& file, const LogSpec& spec) {
  ReadOptions read = spec.users.read;
  read.where.clear();
  std::map<std::string, std::vector<Index>> by_hash;
  std::set<Index> numbers;
  const std::unique_ptr<TextSource> text = open_whole_requests(file);
  for (TextBlock block; text->next(block);) {
    for_lines(block, [&](std::string_view line, Index number) {
      const JsonBody json(line);
      if (const JsonValue* hash = json.root().find(PostedAttributes::kForgottenKey)) {
        std::ranges::copy(std::exchange(by_hash[std::string(hash->text)], {}), std::inserter(numbers, numbers.end()));
        return;
      }
      const std::string key = spec.users.key.empty() ? spec.logs[kMainLog].keys[EventLines::kUser] : spec.users.key;
      for_records(*json_lines_opener(file.string(), std::string(line) + '\n', read, number)({{key}}),
                  [&](Record& record) {
                    by_hash[ForgottenUsers::hash_of(id_of_cell(record, 0, record.cells[0]))].push_back(number);
                  });
    });
  }
  return numbers;
}

/// Every line that stays becomes a request of its own, since the last of its request may have gone.
void rewrite_without(const Path& file, const std::set<Index>& numbers) {
  OutputFile output(file);
  const std::unique_ptr<TextSource> text = open_whole_requests(file);
  for (TextBlock block; text->next(block);) {
    for_lines(block, [&](std::string_view line, Index number) {
      if (!numbers.contains(number)) output.write(fmt::format("{{{}\n", trimmed(line.substr(line.find('{') + 1))));
    });
  }
  output.commit();
}

}  // namespace

std::string purge_journal(const PurgeOptions& options) {
  const SavedModel model(options.model, true);
  if (!model.config.log)
    throw InputError(
        fmt::format("{}: this model was not trained from a log, so it has no journal.", model.config.file));
  const LogSpec& spec = *model.config.log;
  const Path folder = options.journal;
  if (!std::filesystem::is_directory(folder))
    throw InputError(fmt::format("{}: no such folder.\n  Name the --journal of din_serve.", options.journal));
  Journal journal(folder, options.events);
  for (const std::string& user : options.users)
    journal.append(Journal::kUsers, PostedAttributes::line_that_forgets(id_of_text(user, spec.logs[kMainLog].read.ids),
                                                                        {time_now(), time_now()}));
  ForgottenUsers users;
  read_forgotten_users(folder, users);

  std::map<Path, std::set<Index>> by_file;
  std::vector<Path> parts = journal.end_part();
  if (!options.events.empty())
    std::ranges::copy_if(list_parts(options.events, folder), std::back_inserter(parts),
                         [](const Path& part) { return journal_part_number(part) > 0; });
  for (const Path& part : parts) {
    const std::unique_ptr<TextSource> text = open_whole_requests(part);
    for (TextBlock block; text->next(block);) by_file[part].merge(forgotten_events(block, part, spec, users));
  }
  if (const Path file = folder / PostedAttributes::kFiles[kOfUsers]; std::filesystem::exists(file))
    by_file[file] = forgotten_attributes(file, spec);

  std::size_t lines = 0;
  Names compressed;
  for (const auto& [file, numbers] : by_file) {
    if (numbers.empty()) continue;
    if (file.extension() != ".jsonl") {
      compressed.push_back(file.string());
      continue;
    }
    rewrite_without(file, numbers);
    lines += numbers.size();
  }
  const std::string summary = fmt::format("removed {} lines of forgotten users", lines);
  if (compressed.empty()) return summary + "\n";
  throw InputError(
      fmt::format("{}, but these compressed parts still have some: {}.\n  Unpack them, and run din_forget again.",
                  summary, fmt::join(compressed, ", ")));
}

}  // namespace din
