#include "server/message.h"

#include "core/log.h"
#include "data/formats/encoders.h"

namespace din {

HttpAnswer error_answer(int status, std::string_view message) {
  return {status, fmt::format(R"({{"error":{}}})", lenient_json_string(message))};
}

HttpAnswer answer_for_failure() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return error_answer(refusal.status, refusal.what());
  } catch (...) {
    const Failure failure = current_failure();
    return error_answer(failure.status == 2 ? 400 : 500, failure.message);
  }
}

}  // namespace din
