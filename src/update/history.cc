#include "update/history.h"

#include <unistd.h>

#include <sstream>

#include "io/drafts.h"
#include "io/json_depth.h"

namespace din {

UpdateHistory::UpdateHistory(Path file) : file_(std::move(file)) {
  constexpr std::size_t kMostBytes = std::size_t{4} << 20;
  constexpr std::string_view kStart = R"({"version":1,"as_of":)";
  if (!std::filesystem::exists(file_)) return;
  if (!kStart.starts_with(read_start(file_, kStart.size()))) refuse_foreign_path(file_);
  const InputFile input(file_);
  std::string tail(std::min(input.size(), kMostBytes), '\0');
  input.read(input.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  if (const std::size_t torn = tail.size() - (tail.rfind('\n') + 1); torn > 0) {
    std::filesystem::resize_file(file_, input.size() - torn);
    tail.resize(tail.size() - torn);
  }
  std::istringstream text(tail);
  for (std::string line; std::getline(text, line);) {
    if (!line.starts_with(kStart)) continue;  // The tail begins within a line.
    Json json = Json::parse(shallow_json(line, file_.string()), nullptr, false);
    if (json.is_object() && json["model"].is_string()) lines_.push_back(std::move(json));
  }
}

void UpdateHistory::append(const Json& line) {
  const std::string text = text_of_line(line) + "\n";
  const File file(std::fopen(file_.c_str(), "ae"), std::fclose);
  if (!file || std::fputs(text.c_str(), file.get()) < 0 || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0)
    fail_to_write(file_);
  lines_.push_back(line);
}

Json history_line(const Json& as_of, const std::string& model, const std::string& decision, const std::string& reason) {
  return {{"version", 1}, {"as_of", as_of}, {"model", model}, {"decision", decision}, {"reason", reason}};
}

}  // namespace din
