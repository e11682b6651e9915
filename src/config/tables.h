#pragma once

#include <map>
#include <vector>

#include "config/config.h"
#include "io/section.h"

namespace din {

/// Tables and histories lend their names to files and tensors.
void require_plain_name(const Section& section, const std::string& key, const std::string& name);

/// Reads `tables`, together with what the features and fields that use them declare. Tables are kept in order of
/// name, so the order of a config's keys changes no result.
class TableReader {
 public:
  /// The config's data and optimizer must be known.
  TableReader(const Section& root, const Config& config);

  /// `user` is a feature or a field, whose column stands under `column_key`.
  void note_user(const Section& user, const std::string& column_key);
  /// Call this once every user is noted.
  const std::vector<TableSpec>& read_used();
  InputColumn column_for(const Section& user, std::string column) const;

 private:
  /// A table's own section, or that of a user.
  struct Declarer {
    Section section;
    std::string column;
  };

  /// The section that declares `key`, or else the table's own. Throws InputError if two disagree.
  const Section& declarer_of(const std::string& table, const std::string& key) const;
  TableSpec read_table(const std::string& name) const;
  void read_vocabulary(TableSpec& spec) const;

  const Config& config_;
  Section tables_;
  Section::Names names_;
  std::map<std::string, std::vector<Declarer>> declarers_;  // by table, its own first
  std::vector<TableSpec> used_;
};

/// A share for each step or, in its place, a half-life in epochs. The one that does not count is 0.
std::pair<double, double> read_share_or_half_life(const Section& section, const std::string& share,
                                                  const std::string& half_life);

}  // namespace din
