#include "server/replica.h"

#include "core/log.h"

namespace din {

using std::chrono::milliseconds;

Replica::Replica(const Connect& connect, std::string name, Journal& journal, std::mutex& posting, Take take)
    : name_(std::move(name)),
      journal_(journal),
      posting_(posting),
      take_(std::move(take)),
      for_posts_(connect()),
      for_following_(connect()) {
  try {
    catch_up(*for_following_);
  } catch (const StreamAway& error) {
    note_failure(error.what());
  }
  follower_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
}

void Replica::note_failure(const std::string& cause) {
  if (is_connected_.exchange(false))
    log_warning(
        "the stream {} cannot be followed: {}\n  Until it can, posts get 503, and ranking goes on without new ones.",
        name_, cause);
}

void Replica::refuse_gap(StreamPlace missed) {
  has_missed_posts_ = true;
  throw InputError(
      fmt::format("the stream {} no longer has the events after {}, where this journal ends, up to {}. This replica "
                  "would miss them.\n  "
                  "Give it a copy of the journal of a replica that is up to date.",
                  name_, journal_.stream_place().to_text(), missed.to_text()));
}

void Replica::catch_up(PostStream& stream) {
  const StreamPlace last = stream.last();
  for (std::unique_lock lock(posting_); journal_.stream_place() < last; lock.lock()) {
    const StreamPlace known = journal_.stream_place();
    lock.unlock();
    std::vector<PostStream::Entry> entries = stream.read(known, milliseconds(0));
    const std::scoped_lock taking(posting_);
    if (entries.empty() && journal_.stream_place() < last) refuse_gap(last);
    take_entries(std::move(entries));
  }
}

void Replica::take_entries(std::vector<PostStream::Entry> entries, Results* results) {
  std::erase_if(entries, [&](const PostStream::Entry& entry) { return *entry.post.place <= journal_.stream_place(); });
  for (auto entry = entries.begin(); entry != entries.end();) {
    if (entry->before > journal_.stream_place()) refuse_gap(entry->before);
    if (entry->before < journal_.stream_place())
      log_warning(
          "the stream {} has lost its entries after {}, which this replica has and others may lack.\n  Have it sync "
          "each write to its disk.",
          name_, entry->before.to_text());
    std::vector<Post> posts;
    do {
      posts.push_back(std::move(entry->post));
      ++entry;
    } while (entry != entries.end() && entry->post.route == posts[0].route && entry->before == *posts.back().place &&
             posts[0].route == Post::kEvents);
    std::vector<Ingester::Result> taken = take_(posts);
    journal_.note_stream_place(*posts.back().place);
    for (std::size_t at = 0; at < posts.size() && results != nullptr; ++at)
      (*results)[*posts[at].place] = std::move(taken[at]);
  }
}

void Replica::follow(const std::stop_token& stop) {
  while (!stop.stop_requested() && !has_missed_posts_) {
    try {
      if (!is_connected_) {
        catch_up(*for_following_);
        is_connected_ = true;
        log_info("following the stream {} again", name_);
      }
      std::unique_lock lock(posting_);
      const StreamPlace known = journal_.stream_place();
      lock.unlock();
      std::vector<PostStream::Entry> entries = for_following_->read(known, milliseconds(200));
      lock.lock();
      take_entries(std::move(entries));
    } catch (const std::exception& error) {
      if (has_missed_posts_) return log_line(LogLevel::kError, error.what());
      note_failure(error.what());
      std::this_thread::sleep_for(milliseconds(25));
    }
  }
}

std::vector<Ingester::Result> Replica::post(std::span<const Post> posts) try {
  if (has_missed_posts_)
    throw Refusal(503, "this replica has missed posts of the others, so it takes none.\n  Post to another.");
  // The lock keeps the follower from taking these in, so their results are seen here.
  const std::scoped_lock lock(posting_);
  const std::vector<StreamPlace> places = for_posts_->add(posts, journal_.stream_place());
  Results results;
  while (journal_.stream_place() < places.back()) {
    std::vector<PostStream::Entry> entries = for_posts_->read(journal_.stream_place(), milliseconds(0));
    if (entries.empty()) break;
    take_entries(std::move(entries), &results);
  }
  std::vector<Ingester::Result> own;
  for (const StreamPlace& place : places) {
    if (!results.contains(place)) throw StreamAway("it has lost the post.");
    own.push_back(std::move(results.at(place)));
  }
  return own;
} catch (const StreamAway& error) {
  throw Refusal(
      503, fmt::format(
               "the post is not acknowledged, since the stream is away: {}\n  Send it again, with the same event_id.",
               error.what()));
} catch (const InputError& error) {
  log_line(LogLevel::kError, error.what());
  throw Refusal(503, error.what());
}

}  // namespace din
