#include "server/http/listener.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <atomic>
#include <set>
#include <thread>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;
using ErrorCode = boost::system::error_code;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kMostHeaderBytes = 16 << 10;
constexpr std::size_t kSmallBody = 64 << 10;
constexpr std::size_t kMostLargeBodies = 32;  // of the largest size, or as many bytes in smaller ones
constexpr Index kMostSurplus = 256;           // connections beyond the limit that are being told so
constexpr double kLingerSeconds = 1;
constexpr double kSurplusSeconds = 1;  // for the header of a connection beyond the limit

/// Beast reads only as much as there is room for, so this has room for a usual request at once.
boost::beast::flat_buffer read_buffer() {
  boost::beast::flat_buffer buffer(kSmallBody + kMostHeaderBytes);
  buffer.reserve(kMostHeaderBytes);
  return buffer;
}

asio::ip::address address_of(const std::string& host) {
  ErrorCode error;
  asio::ip::address address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error)
    throw InputError(fmt::format("--host {} is no address.\n  Write one as 127.0.0.1, 0.0.0.0 or ::1.", quote(host)));
  return address;
}

struct Target {
  std::string_view host;  // Only the absolute form has one, which then goes before the Host header.
  std::string_view path;
};

Target parse_target(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const std::size_t scheme = target.find("://");
  if (target.starts_with('/') || scheme == target.npos) return {{}, target};
  target.remove_prefix(scheme + 3);
  const std::size_t path = target.find('/');
  return {target.substr(0, path), path == target.npos ? "/" : target.substr(path)};
}

/// The connections must never take the descriptors that the journal and a reload need.
void allow_descriptors(Index& connections) {
  constexpr Index kOthers = kMostSurplus + 128;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, connections + kOthers));
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= static_cast<rlim_t>(connections + kOthers)) return;
  connections = std::max<Index>(static_cast<Index>(limit.rlim_cur) - kOthers, 1);
  log_warning("the process may open only {} files, so it takes {} connections.", limit.rlim_cur, connections);
}

}  // namespace

struct Listener::State {
  explicit State(const ListenOptions& given);

  void accept();
  /// Ends the connections that are past their deadlines. When stopping, it also ends the idle ones, and at last itself.
  void sweep();

  ListenOptions options;
  asio::ip::address address;
  AccessControl access;
  Handlers handlers;
  std::atomic<bool> is_stopping = false;
  std::atomic<std::size_t> body_bytes = 0;  // that are set aside for the requests under way
  std::mutex mutex;
  std::set<Connection*> connections;
  asio::io_context context;
  asio::strand<asio::io_context::executor_type> strand{context.get_executor()};  // for the three below
  Tcp::acceptor acceptor{strand};
  asio::steady_timer timer{strand};
  bool is_accepting = false;
  std::vector<std::thread> threads;
};

/// It has one operation pending at a time, so it needs no lock. The sweep only shuts its socket down, which fails that.
class Listener::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(State& state, Socket socket)
      : state_(state), socket_(std::move(socket)), descriptor_(socket_.native_handle()) {
    const std::scoped_lock lock(state_.mutex);
    state_.connections.insert(this);
    is_surplus_ = std::ssize(state_.connections) > state_.options.most_connections;
  }

  ~Connection() {
    state_.body_bytes -= set_aside_;
    const std::scoped_lock lock(state_.mutex);
    state_.connections.erase(this);
  }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void start() {
    allow(is_surplus_ ? kSurplusSeconds : state_.options.timeout);
    read_header();
  }

  void sweep(Clock::time_point now) const {
    int unread = 0;
    const bool is_idle =
        state_.is_stopping && awaits_header_ && ioctl(descriptor_, FIONREAD, &unread) == 0 && unread == 0;
    if (is_idle || now > deadline_.load())
      shutdown(descriptor_, is_idle && now <= deadline_.load() ? SHUT_RD : SHUT_RDWR);
  }

 private:
  using Next = void (Connection::*)(ErrorCode error);

  /// All operations have this one type of handler, so that Beast is compiled for few.
  struct Step {
    void operator()(ErrorCode error, std::size_t /*bytes*/) const { ((*connection).*next)(error); }

    std::shared_ptr<Connection> connection;
    Next next;
  };

  Step then(Next next) { return {shared_from_this(), next}; }

  void allow(double seconds) {
    deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  }

  std::string_view header(const char* name) const {
    const auto value = parser_->get()[name];
    return {value.data(), value.size()};
  }

  void read_header() {
    parser_.emplace().header_limit(kMostHeaderBytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    path_.clear();
    awaits_header_ = true;
    http::async_read_header(socket_, buffer_, *parser_, then(&Connection::check_header));
  }

  /// Returns whether there were any. Some clients send one after a body.
  bool skip_empty_lines() {
    const std::string_view unread(static_cast<const char*>(buffer_.data().data()), buffer_.size());
    const std::size_t count = std::min(unread.find_first_not_of("\r\n"), unread.size());
    buffer_.consume(count);
    return count > 0;
  }

  /// Charges a body of that size to the budget that large ones share, and returns whether it fits.
  bool set_aside(std::size_t bytes) {
    if (bytes <= std::max(kSmallBody, set_aside_)) return true;
    const std::size_t held = state_.body_bytes += bytes - std::exchange(set_aside_, bytes);
    return held <= kMostLargeBodies * state_.options.most_body_bytes;
  }

  void refuse_large_body() {
    refuse(error_answer(503, "the server holds too many large requests.\n  Try again later."));
  }

  void check_header(ErrorCode error) {
    awaits_header_ = false;
    began_ = Clock::now();
    if (error == http::error::bad_method && skip_empty_lines()) return read_header();
    if (error) return refuse_broken(error);
    const auto& message = parser_->get();
    const Target target = parse_target({message.target().data(), message.target().size()});
    path_ = target.path;
    // A server that is merely busy must not fail its probes, or else it would be restarted.
    const bool is_probe = (path_ == "/v2/health/live" || path_ == "/v2/health/ready") && parser_->is_done();
    if (is_surplus_ && !is_probe)
      return refuse(error_answer(
          503, fmt::format("the server has {} connections, which is its limit.", state_.options.most_connections)));
    const std::size_t hosts = message.count(http::field::host);
    if (hosts > 1 || (hosts == 0 && message.version() >= 11))
      return refuse(error_answer(400, fmt::format("the request has {} Host headers.\n  Send one.", hosts)));
    const bool has_origin = message.count(http::field::origin) > 0;
    if (auto refusal = state_.access.refusal_for({path_, target.host.empty() ? header("Host") : target.host,
                                                  header("Authorization"), header("Sec-Fetch-Site"), has_origin}))
      return refuse(std::move(*refusal));
    if (!header("Content-Encoding").empty() && header("Content-Encoding") != "identity")
      return refuse(error_answer(415, "the body is compressed.\n  Send it as it is."));

    const std::size_t limit = state_.options.most_body_bytes;
    const std::size_t bytes = parser_->content_length().value_or(0);
    if (bytes > limit) return refuse_broken(http::error::body_limit);
    parser_->body_limit(limit);
    if (!set_aside(bytes)) return refuse_large_body();
    allow(state_.options.timeout);
    if (message.version() < 11 || !boost::beast::iequals(message[http::field::expect], "100-continue"))
      return read_body({});
    output_ = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket_, asio::buffer(output_), then(&Connection::read_body));
  }

  void read_body(ErrorCode error) {
    if (error) return;
    // A small body has come with its header, and needs no turn through the event loop.
    parser_->eager(true);
    if (!parser_->is_done() && !parser_->chunked() && buffer_.size() > 0)
      buffer_.consume(parser_->put(buffer_.data(), error));
    read_more(error);
  }

  /// A chunked body names no size, so it is charged as it grows.
  void read_more(ErrorCode error) {
    if (error || parser_->is_done()) return dispatch(error);
    if (!set_aside(parser_->get().body().size())) return refuse_large_body();
    http::async_read_some(socket_, buffer_, *parser_, then(&Connection::read_more));
  }

  void dispatch(ErrorCode error) {
    if (error) return refuse_broken(error);
    deadline_ = Clock::time_point::max();
    auto& message = parser_->get();
    HttpRequest request{std::string(message.method_string()), path_, std::move(message.body()),
                        std::string(header("Inference-Header-Content-Length"))};
    state_.handlers.handle(
        {std::move(request), [self = shared_from_this(), stays = message.keep_alive() && !is_surplus_](
                                 HttpAnswer answer) { self->send(std::move(answer), stays); }});
  }

  /// A client that has gone, or has timed out, gets no answer.
  void refuse_broken(ErrorCode error) {
    if (error == http::error::body_limit) {
      refuse(error_answer(kTooLarge,
                          fmt::format("the body is larger than {} bytes.\n  Send it in pieces, or raise --max-body.",
                                      state_.options.most_body_bytes)));
    } else if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      refuse(error_answer(kTooLarge, fmt::format("the header is larger than {} bytes.", kMostHeaderBytes)));
    } else if (error.category() == http::make_error_code(http::error::end_of_stream).category() &&
               error != http::error::end_of_stream && error != http::error::partial_message) {
      refuse(error_answer(400, fmt::format("the request is not HTTP/1.1: {}.", error.message())));
    }
  }

  void refuse(HttpAnswer answer) { send(std::move(answer), false); }

  void send(HttpAnswer answer, bool stays_open) {
    stays_open &= !state_.is_stopping;
    state_.body_bytes -= std::exchange(set_aside_, 0);
    state_.handlers.observe(path_, answer.status, std::chrono::duration<double>(Clock::now() - began_).count());
    response_ = {static_cast<http::status>(answer.status), 11, std::move(answer.body)};
    response_.keep_alive(stays_open);
    if (stays_open && parser_->get().version() < 11) response_.set(http::field::connection, "keep-alive");
    response_.set(http::field::content_type, answer.type);
    response_.set("X-Content-Type-Options", "nosniff");
    if (answer.json_length > 0) response_.set("Inference-Header-Content-Length", std::to_string(answer.json_length));
    if (answer.allowed != nullptr) response_.set(http::field::allow, answer.allowed);
    if (answer.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    if (answer.status == 429 || answer.status == 503) response_.set(http::field::retry_after, "1");
    response_.prepare_payload();
    if (parser_ && parser_->get().method() == http::verb::head) response_.body().clear();
    allow(state_.options.timeout);
    http::async_write(socket_, response_, then(stays_open ? &Connection::go_on : &Connection::linger));
  }

  void go_on(ErrorCode error) {
    response_ = {};
    if (!error) start();
  }

  /// Closing a socket with unread bytes resets it, and the client might lose the answer. So those are read for a while.
  void linger(ErrorCode error) {
    shutdown(descriptor_, SHUT_WR);
    allow(kLingerSeconds);
    output_.resize(1 << 14);
    discard(error);
  }

  void discard(ErrorCode error) {
    if (!error && Clock::now() < deadline_.load())
      socket_.async_read_some(asio::buffer(output_), then(&Connection::discard));
  }

  State& state_;
  Socket socket_;
  int descriptor_;
  bool is_surplus_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::atomic<bool> awaits_header_ = false;
  Clock::time_point began_ = Clock::now();
  std::size_t set_aside_ = 0;
  boost::beast::flat_buffer buffer_ = read_buffer();
  std::optional<http::request_parser<http::string_body>> parser_;
  std::string path_;
  http::response<http::string_body> response_;
  std::string output_;
};

Listener::State::State(const ListenOptions& given)
    : options(given),
      address(address_of(given.host)),
      access(given.host, address.is_loopback(), given.token_file, given.is_allowed_open) {
  if (options.port < 0 || options.port > 65535)
    throw InputError(fmt::format("--port is {}, and must be from 0 to 65535.", options.port));
  allow_descriptors(options.most_connections);
  try {
    const Tcp::endpoint endpoint(address, static_cast<std::uint16_t>(options.port));
    acceptor.open(endpoint.protocol());
    acceptor.set_option(Tcp::acceptor::reuse_address(true));
    acceptor.bind(endpoint);
  } catch (const boost::system::system_error& error) {
    throw RunError(fmt::format("cannot listen on {} at port {}: {}.\n  Choose another --host or --port.", options.host,
                               options.port, error.code().message()));
  }
}

void Listener::State::accept() {
  is_accepting = true;
  acceptor.async_accept(context, [this](ErrorCode error, Socket socket) {
    is_accepting = false;
    if (error) return;  // The descriptors may have run out, so the next sweep tries again.
    // It fails only if the client has gone, which the first read then finds.
    std::ignore = socket.set_option(Tcp::no_delay(true), error);
    std::make_shared<Connection>(*this, std::move(socket))->start();
    const std::scoped_lock lock(mutex);
    if (acceptor.is_open() && std::ssize(connections) < options.most_connections + kMostSurplus) accept();
  });
}

void Listener::State::sweep() {
  const std::scoped_lock lock(mutex);
  for (const Connection* connection : connections) connection->sweep(Clock::now());
  if (is_stopping) acceptor.close();
  if (is_stopping && connections.empty() && !is_accepting) return;
  if (acceptor.is_open() && !is_accepting) accept();
  timer.expires_after(std::chrono::milliseconds(50));
  timer.async_wait([this](ErrorCode) { sweep(); });
}

Listener::Listener(const ListenOptions& options) : state_(std::make_unique<State>(options)) {}

Listener::~Listener() {
  state_->is_stopping = true;
  for (std::thread& thread : state_->threads) thread.join();
}

std::string Listener::start(Handlers handlers, int threads) {
  state_->handlers = std::move(handlers);
  state_->acceptor.listen();
  const std::string host = state_->address.to_string();
  std::string url = fmt::format("http://{}:{}", state_->address.is_v6() ? "[" + host + "]" : host,
                                state_->acceptor.local_endpoint().port());
  state_->sweep();
  for (int thread = 0; thread < threads; ++thread) state_->threads.emplace_back([this] { state_->context.run(); });
  return url;
}

}  // namespace din
