// An entry has the fields version, before, route, time and body.
#include "server/redis/redis_stream.h"

#include <hiredis/hiredis.h>

#include <charconv>
#include <map>
#include <regex>

#include "core/log.h"
#include "server/secret.h"

namespace din {
namespace {

constexpr std::string_view kEntryVersion = "1";

/// A script runs alone, so no other entry can come between the last one and this. Its arguments are the place that the
/// caller knows, the milliseconds for which entries are kept, and the entry's other fields.
constexpr std::string_view kAddEntry = R"(
local function parts(place)
  local milliseconds, number = string.match(place, '(%d+)-(%d+)')
  return tonumber(milliseconds), tonumber(number)
end
local before, place = '0-0', '*'
local info = redis.pcall('XINFO', 'STREAM', KEYS[1])
for at = 1, #info, 2 do
  if info[at] == 'last-generated-id' then before = info[at + 1] end
end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local last_time, last_number = parts(before)
local known_time, known_number = parts(ARGV[1])
if known_time > last_time or (known_time == last_time and known_number > last_number) then
  before = ARGV[1]
  if now <= known_time then place = string.format('%.0f-%.0f', known_time, known_number + 1) end
end
local oldest = string.format('%.0f', math.max(now - ARGV[2], 0))
return redis.call('XADD', KEYS[1], 'MINID', '~', oldest, place, 'before', before, unpack(ARGV, 3))
)";

using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

std::string_view text_of_reply(const redisReply& reply) {
  return reply.str != nullptr ? std::string_view(reply.str, reply.len) : "";
}

std::span<redisReply* const> parts_of_reply(const redisReply& reply) { return {reply.element, reply.elements}; }

/// Of a list of names and values in turn.
std::map<std::string_view, std::string_view> fields_of_reply(const redisReply& reply) {
  std::map<std::string_view, std::string_view> fields;
  const std::span<redisReply* const> parts = parts_of_reply(reply);
  for (std::size_t at = 1; at < parts.size(); at += 2)
    fields[text_of_reply(*parts[at - 1])] = text_of_reply(*parts[at]);
  return fields;
}

class RedisStream : public PostStream {
 public:
  RedisStream(RedisAddress address, Time retention)
      : address_(std::move(address)), retention_(std::to_string(retention / 1'000'000)) {}

  std::vector<StreamPlace> add(std::span<const Post> posts, StreamPlace known) override {
    // A post that was sent cannot be sent again, so a connection that has gone stale is found out first.
    try {
      call({"PING"});
    } catch (const StreamAway&) {
      call({"PING"});
    }
    for (const Post& post : posts)
      send({"EVAL", kAddEntry, "1", address_.key, known.to_text(), retention_, "version", kEntryVersion, "route",
            Post::kRouteNames[post.route], "time", std::to_string(post.now), "body", post.body});
    std::vector<StreamPlace> places;
    while (places.size() < posts.size()) places.push_back(StreamPlace::from_text(text_of_reply(*checked(receive()))));
    return places;
  }

  std::vector<Entry> read(StreamPlace after, std::chrono::milliseconds patience) override {
    const std::string place = after.to_text();
    const std::string wait = std::to_string(patience.count());
    std::vector<std::string_view> words{"XREAD", "COUNT", "128", "STREAMS", address_.key, place};
    if (patience.count() > 0) words.insert(words.begin() + 1, {"BLOCK", wait});
    const Reply streams = call(words);
    std::vector<Entry> entries;
    if (streams->elements != 1 || streams->element[0]->elements != 2) return entries;
    for (const redisReply* entry : parts_of_reply(*streams->element[0]->element[1]))
      entries.push_back(entry_of(*entry));
    return entries;
  }

  StreamPlace last() override {
    if (!context_) connect();
    send({"XINFO", "STREAM", address_.key});
    Reply info = receive();
    const std::string_view error = info->type == REDIS_REPLY_ERROR ? text_of_reply(*info) : "";
    if (error.starts_with("ERR no such key")) return {};
    if (error.starts_with("NOAUTH") || error.starts_with("NOPERM") || error.starts_with("WRONGTYPE")) refuse(error);
    return StreamPlace::from_text(fields_of_reply(*checked(std::move(info)))["last-generated-id"]);
  }

 private:
  Entry entry_of(const redisReply& entry) const {
    std::map<std::string_view, std::string_view> fields;
    if (entry.elements == 2) fields = fields_of_reply(*entry.element[1]);
    const auto* route = std::ranges::find(Post::kRouteNames, fields["route"]);
    if (fields["version"] != kEntryVersion || route == Post::kRouteNames.end())
      throw InputError(
          fmt::format("the stream {} has an entry that this din cannot read.\n  Give din a key of its own, and upgrade "
                      "all replicas.",
                      quote(address_.key)));
    Post post{static_cast<Post::Route>(route - Post::kRouteNames.begin()), std::string(fields["body"]), 0,
              StreamPlace::from_text(text_of_reply(*entry.element[0]))};
    std::from_chars(fields["time"].data(), fields["time"].data() + fields["time"].size(), post.now);
    return {std::move(post), StreamPlace::from_text(fields["before"])};
  }

  void connect() {
    constexpr timeval kToConnect{1, 0};
    constexpr timeval kToAnswer{3, 0};
    context_.reset(redisConnectWithTimeout(address_.host.c_str(), address_.port, kToConnect));
    if (!context_ || context_->err != 0 || redisSetTimeout(context_.get(), kToAnswer) != REDIS_OK) give_up();
    if (address_.password.empty()) return;
    std::vector<std::string_view> words{"AUTH", address_.password};
    if (!address_.user.empty()) words.insert(words.begin() + 1, address_.user);
    send(words);
    // A server that knows no AUTH would repeat the password in its error.
    if (receive()->type == REDIS_REPLY_ERROR) refuse("it does not accept the password.");
  }

  [[noreturn]] void give_up(std::string cause = "") {
    if (cause.empty()) cause = context_ ? context_->errstr : "out of memory";
    context_.reset();
    throw StreamAway(cause + ".");
  }

  [[noreturn]] void refuse(std::string_view cause) {
    context_.reset();
    throw InputError(
        fmt::format("the stream at {}:{} refuses this server: {}\n  Check its key, and --stream-password-file or "
                    "DIN_STREAM_PASSWORD.",
                    address_.host, address_.port, cause));
  }

  void send(const std::vector<std::string_view>& words) {
    std::vector<const char*> texts;
    std::vector<std::size_t> sizes;
    for (const std::string_view word : words) {
      texts.push_back(word.empty() ? "" : word.data());
      sizes.push_back(word.size());
    }
    if (redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), texts.data(), sizes.data()) != REDIS_OK)
      give_up();
  }

  Reply receive() {
    void* reply = nullptr;
    if (redisGetReply(context_.get(), &reply) != REDIS_OK) give_up();
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }

  /// An error, such as LOADING, ends the connection, since the answers to later commands may be on their way.
  Reply checked(Reply reply) {
    if (reply->type == REDIS_REPLY_ERROR) give_up(std::string(text_of_reply(*reply)));
    return reply;
  }

  Reply call(const std::vector<std::string_view>& words) {
    if (!context_) connect();
    send(words);
    return checked(receive());
  }

  RedisAddress address_;
  std::string retention_;  // in milliseconds
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_{nullptr, redisFree};
};

}  // namespace

RedisAddress::RedisAddress(const std::string& url, const std::string& password_file) {
  if (const std::size_t at = url.rfind('@'); at != url.npos && url.find(':', url.find("//")) < at)
    throw InputError(
        "--stream holds a password, which every user of this machine can see there.\n  Put it into "
        "--stream-password-file, or DIN_STREAM_PASSWORD.");
  std::smatch parts;
  if (url.size() > 1000 ||
      !std::regex_match(url, parts,
                        std::regex(R"(redis://(?:([^@/]+)@)?(?:\[([^\]]+)\]|([^:/]+))(?::(\d{1,5}))?/(.+))")))
    throw InputError(
        "--stream must be redis://HOST:PORT/KEY, perhaps with USER@ before the host.\n  For TLS, put a tunnel such as "
        "stunnel in between.");
  user = parts[1];
  host = parts[2].matched ? parts[2] : parts[3];
  if (parts[4].matched) port = std::stoi(parts[4]);
  key = parts[5];
  const char* variable = std::getenv("DIN_STREAM_PASSWORD");
  password = !password_file.empty() ? read_secret(password_file) : variable != nullptr ? variable : "";
  if (!password_file.empty() && password.empty())
    throw InputError(fmt::format("{}: it holds no password.", password_file));
}

std::unique_ptr<PostStream> open_redis_stream(const RedisAddress& address, Time retention) {
  return std::make_unique<RedisStream>(address, retention);
}

}  // namespace din
