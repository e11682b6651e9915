#include "update/lineage.h"

#include "core/log.h"
#include "io/json_depth.h"
#include "update/history.h"

namespace din {
namespace {

constexpr int kLineageVersion = 1;

Json json_of_time(const std::optional<Time>& time) { return time ? Json(*time) : Json(); }
std::optional<Time> time_from(const Json& json) { return json.is_null() ? std::nullopt : std::optional<Time>(json); }

}  // namespace

std::string Lineage::to_text() const {
  Json json{{"version", kLineageVersion},
            {"previous", previous},
            {"until", until},
            {"since", json_of_time(since)},
            {"weak_since", json_of_time(weak_since)},
            {"spoiled", Json::array()},
            {"usual", json_of_evidence(usual)},
            {"recent", json_of_evidence(recent)},
            {"line", line},
            {"config", Json::parse(config)}};
  for (const TimeSpan& span : spoiled) json["spoiled"].push_back({span.from, span.until});
  return text_of_line(json) + "\n";
}

Lineage Lineage::from_text(const std::string& text, const std::string& file) {
  try {
    const Json json = Json::parse(shallow_json(text, file));
    if (json.at("version") != kLineageVersion)
      throw InputError(fmt::format("{}: it has version {}, and this din reads version {}.\n  Upgrade din.", file,
                                   json["version"].dump(), kLineageVersion));
    Lineage lineage{json.at("config").dump(),
                    json.at("previous"),
                    json.at("until"),
                    time_from(json.at("since")),
                    time_from(json.at("weak_since")),
                    {},
                    evidence_from(json.at("usual")),
                    evidence_from(json.at("recent")),
                    json.at("line")};
    for (const Json& span : json.at("spoiled")) lineage.spoiled.push_back({span.at(0), span.at(1)});
    return lineage;
  } catch (const Json::exception& error) {
    throw InputError(
        fmt::format("{}: the file is damaged: {}.\n  Copy it from a backup, or start again in another --output.", file,
                    error.what()));
  }
}

}  // namespace din
