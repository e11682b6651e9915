#include "update/page.h"

#include "train/page.h"

namespace din {

std::string update_page(const std::string& name, const std::vector<Json>& history) {
  return filled_page(kUpdatePageTemplate, {{"name", name}, {"calls", history}});
}

}  // namespace din
