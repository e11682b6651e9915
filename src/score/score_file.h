#pragma once

#include <string>

#include "data/formats/source.h"
#include "device/device.h"
#include "score/log_input.h"
#include "score/recommend_input.h"
#include "score/results.h"
#include "score/scorer.h"

namespace din {

struct ScoreOptions {
  std::string model;
  std::string input;  // `-` is standard input
  ResultOptions results;
  ReadOptions read;  // the list separator is the model's
  Index batch_size = Scorer::kDefaultBatchSize;
  bool explain = false;
  Index explain_top = 0;           // 0: three, if explaining; any other implies `explain`
  std::vector<std::string> kept;   // columns, or several joined by commas
  std::vector<std::string> blend;  // each as NAME=WEIGHT
  std::string metrics;             // a file for them
  std::string candidates;          // a catalogue to rank
  Index top = 0;
  bool excludes_seen = false;
  bool skips_verifying = false;  // a large model
  TableFlags input_flags;
  TableFlags candidates_flags;
  LogScoring log;  // in place of `input`

  // These are for recommending from that log. There `candidates` are each user's own.
  FlaggedFile for_users;
  ItemRuleFlags item_rules;
  std::optional<Index> shortlist;
  std::string excluded;  // These three are files.
  std::string histories;
  std::string similar;
  std::vector<std::string> caps;  // each as COLUMN=NUMBER
  Index offset = 0;
  std::string vectors;  // "items" or "users"

  bool recommends() const { return !log.events.empty() && (top > 0 || !vectors.empty()); }
};

/// Writes each input row's score or its best candidates, in order. It streams, so the input may be of any size.
/// All ranks of `team` call it, each with a device that is not linked, and share the work out.
void score_file(const ScoreOptions& options, Device& device, Team& team);
inline void score_file(const ScoreOptions& options, Device& device) { score_file(options, device, *device.team); }

}  // namespace din
