#include "command.h"
#include "server/purge.h"

int main(int argc, char** argv) {
  din::PurgeOptions purge;
  din::Command command("din_forget",
                       "Removes the lines of forgotten users from the files of a stopped server's journal.");
  command.required("--model", "DIR", purge.model, "The server's model, which says how the lines are read");
  command.required("--journal", "DIR", purge.journal, "The server's journal");
  command.events_flag(purge.events, "The log, if parts of the journal have been moved into it");
  command.optional("--user", "ID", purge.users, "Forget this user first, on this journal alone");
  return command.run(argc, argv, [&] { return din::purge_journal(purge); });
}
