#include "server/http/access_control.h"

#include <arpa/inet.h>

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "data/formats/readers.h"
#include "server/secret.h"

namespace din {
namespace {

bool is_address_or_localhost(std::string_view host) {
  const std::string name =
      lower_case(host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
  in6_addr address{};
  return name.empty() || name == "localhost" ||
         inet_pton(host.starts_with('[') ? AF_INET6 : AF_INET, name.c_str(), &address) == 1;
}

bool equal_in_constant_time(std::string_view given, std::string_view secret) {
  std::size_t differences = given.size() ^ secret.size();
  for (std::size_t at = 0; at < given.size(); ++at)
    differences |= static_cast<unsigned char>(given[at] ^ secret[at % secret.size()]);
  return differences == 0;
}

}  // namespace

AccessControl::AccessControl(const std::string& address, bool is_loopback, const std::string& token_file,
                             bool is_allowed_open)
    : checks_host_(is_loopback && token_file.empty() && !is_allowed_open) {
  if (token_file.empty()) {
    if (is_loopback || is_allowed_open) return;
    throw InputError(
        fmt::format("--host {} lets other machines call the server.\n  Add --token-file, or --no-token if something "
                    "else keeps strangers out.",
                    address));
  }
  if (is_allowed_open) throw InputError("--no-token does not go with --token-file.\n  Leave one of the two out.");
  token_ = read_secret(token_file);
  if (token_.empty() || !std::ranges::all_of(token_, [](char letter) { return letter > ' ' && letter < 0x7F; }))
    throw InputError(
        fmt::format("{}: it must hold one word of ASCII.\n  Write one with: openssl rand -hex 32", token_file));
}

std::optional<HttpAnswer> AccessControl::refusal_for(const Caller& caller) const {
  // A browser says which page a request comes from. "none" is an address that its user has typed.
  if (caller.has_origin || (!caller.fetch_site.empty() && caller.fetch_site != "none"))
    return error_answer(403, "a web page may not call this server.\n  Call it from your own back end.");
  // A page could also reach it by a name of its own that it has pointed at this machine.
  if (checks_host_ && !is_address_or_localhost(caller.host))
    return error_answer(403,
                        "the Host header must be localhost or an address.\n  To serve under a name, start din_serve "
                        "with --token-file.");
  if (token_.empty() || caller.path == "/v2/health/live" || caller.path == "/v2/health/ready") return std::nullopt;
  constexpr std::string_view kScheme = "bearer ";
  const bool has_scheme = lower_case(caller.authorization.substr(0, kScheme.size())) == kScheme;
  if (has_scheme && equal_in_constant_time(trimmed(caller.authorization.substr(kScheme.size())), token_))
    return std::nullopt;
  return error_answer(401, "the token is missing or wrong.\n  Send it as Authorization: Bearer TOKEN.");
}

}  // namespace din
