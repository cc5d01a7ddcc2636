#pragma once

// The reference, in a form that prints as a man page or as Markdown.

#include <string>
#include <vector>

#include "cli/manual/syntax.h"

namespace utrace::cli {

// Its parts print in this order. In prose, backquotes mark what is typed.
struct Section {
  struct Item {
    std::string term;  // as typed
    std::string prose;
  };

  std::string title;
  bool nested = false;  // under the last section that is not
  std::vector<std::string> commands;
  std::string prose;
  std::string term_title;  // what the items are
  std::vector<Item> items;
};

using Document = std::vector<Section>;

Document reference(const Syntax& syntax);

std::string as_man_page(const Document& document);
std::string as_markdown(const Document& document);

}  // namespace utrace::cli
