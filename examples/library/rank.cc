// Ranks five items for one user, with a model of the dien layout: rank_in_cpp MODEL
#include <din/model.h>

#include <cstdio>

int main(int argc, char** argv) try {
  using Ids = std::vector<std::string>;
  const din::Model model(argc > 1 ? argv[1] : "model");

  din::Rows user;
  user.add("user", Ids{"u0"});
  user.add("item_history", std::vector<Ids>{{"i3", "i0", "i1"}});
  user.add("category_history", std::vector<Ids>{{"c0", "c0", "c1"}});
  const Ids items{"i1", "i2", "i4", "i5", "i6"};
  din::Rows candidates;
  candidates.add("item", items).add("category", Ids{"c1", "c2", "c1", "c2", "c0"});

  const auto best = model.rank(user, candidates, 3, /*exclude_seen=*/true);
  for (const din::Candidate& candidate : best[0])
    std::printf("%s %.9g\n", items[candidate.place].c_str(), candidate.score);
} catch (const din::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return error.status();
}
