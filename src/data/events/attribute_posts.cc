#include "data/events/attribute_posts.h"

namespace din {

std::vector<std::uint32_t> users_forgotten_by(const AttributePosts& posts, const Vocabulary& users) {
  std::map<std::string, std::uint32_t> by_hash;
  for (const AttributePost& post : posts.all) {
    if (post.kind == AttributePost::kForget && post.id.empty()) by_hash.emplace(post.hash, 0);
  }
  for (std::uint32_t user = 1; user <= users.size() && !by_hash.empty(); ++user) {
    const auto found = by_hash.find(ForgottenUsers::hash_of(users.id(user)));
    if (found != by_hash.end()) found->second = user;
  }
  std::vector<std::uint32_t> codes;
  for (const AttributePost& post : posts.all)
    codes.push_back(post.kind != AttributePost::kForget ? 0
                    : post.id.empty()                   ? by_hash[post.hash]
                                                        : users.find(post.id));
  return codes;
}

}  // namespace din
