#include "command.h"
#include "server/http/serve.h"

int main(int argc, char** argv) {
  din::ServeOptions options;
  din::ServedFiles& files = options.files;
  din::Command command("din_serve", "Scores and ranks over HTTP. SIGHUP loads the model again.");
  din::Names models;
  std::string traffic;
  command.optional(
      "--model", "DIR", models,
      "A run or its model/ folder, or a link to one, which may change. NAME=DIR is an arm of an experiment");
  command.optional("--traffic", "SHARES", traffic,
                   "Each arm's share of the users, as in A=90,B=10; by default equal ones");
  command.events_flag(files.log.events, "The model's log, for /rank");
  command.log_file_flags(files.log);
  command.reading_flags(files.read, files.flags, "--events");
  command.item_rule_flags(files.rules);
  command.optional("--journal", "DIR", files.journal, "Where posts are kept, for /events, /items and /users");
  command.optional("--stream", "URL", options.routes.stream,
                   "Share posts with other replicas through redis://HOST:PORT/KEY");
  command.optional("--stream-password-file", "FILE", options.password_file,
                   "Its password; by default DIN_STREAM_PASSWORD, or none");
  command.optional("--stream-retention", "DURATION", options.retention,
                   "How long it keeps a post, and so how long a replica may be down");
  command.optional("--name", "NAME", options.routes.name, "The model's name in the routes of /v2");
  command.optional("--host", "ADDRESS", options.listening.host,
                   "Where to listen; any but loopback needs one of the next two");
  command.optional("--token-file", "FILE", options.listening.token_file,
                   "Callers must send its word as Authorization: Bearer");
  command.toggle("--no-token", options.listening.is_allowed_open, "Answer anybody who can reach that address");
  command.optional("--port", "N", options.listening.port, "0 takes a free one");
  command.positive("--max-body", options.listening.most_body_bytes, "The bytes of one request");
  command.positive("--max-items", options.routes.most_items, "The candidates or rows of one request");
  command.positive("--max-connections", options.listening.most_connections, "That are open at a time");
  command.positive("--max-queue", options.routes.most_waiting, "The requests that may wait for a thread");
  command.positive("--timeout", options.listening.timeout,
                   "Seconds for a client to send a header or a body, or to read an answer");
  command.device_flags(files.device);
  command.precision_flag(files.device);
  return command.run(argc, argv, [&] {
    files.models = din::named_models(models, traffic);
    din::take_saved_log(files.models[0].path, files.log);
    din::serve(options);
    return "";
  });
}
