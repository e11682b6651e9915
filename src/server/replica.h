#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "server/ingester.h"
#include "server/post_stream.h"

namespace din {

/// Keeps a server's journal and log in step with the replicas' stream. Every post goes into the stream first, and is
/// taken in from there, so all replicas take the same posts in the same order.
class Replica {
 public:
  /// Takes in posts of one route. If it throws, none of them has been.
  using Take = std::function<std::vector<Ingester::Result>(std::span<const Post>)>;
  using Connect = std::function<std::unique_ptr<PostStream>()>;

  /// Catches up, if the stream is there, and then follows it on a thread of its own. Whoever calls `take` or uses the
  /// journal holds `posting`. Throws InputError if the stream refuses it, or no longer has all that the journal lacks.
  Replica(const Connect& connect, std::string name, Journal& journal, std::mutex& posting, Take take);

  /// Returns once the posts have come back from the stream and are in the journal. Throws a Refusal if they may not
  /// have.
  std::vector<Ingester::Result> post(std::span<const Post> posts);

  /// Returns whether it has missed posts. It then takes no more.
  bool has_missed_posts() const { return has_missed_posts_; }
  bool is_connected() const { return is_connected_; }

 private:
  using Results = std::map<StreamPlace, Ingester::Result>;

  void follow(const std::stop_token& stop);
  /// Takes in all up to the stream's present end.
  void catch_up(PostStream& stream);
  /// Takes in those that are new. Throws InputError if one does not follow the last.
  void take_entries(std::vector<PostStream::Entry> entries, Results* results = nullptr);
  [[noreturn]] void refuse_gap(StreamPlace missed);
  void note_failure(const std::string& cause);

  std::string name_;  // of the stream, for people
  Journal& journal_;
  std::mutex& posting_;
  Take take_;
  std::unique_ptr<PostStream> for_posts_;
  std::unique_ptr<PostStream> for_following_;
  std::atomic<bool> has_missed_posts_ = false;
  std::atomic<bool> is_connected_ = true;
  std::jthread follower_;
};

}  // namespace din
